"""`properties_validation`: the arguments that a plugin takes, each with a regular expression."""

import re
from collections.abc import Iterable, Mapping

from haizea_rm.plugins.messages import PluginError

_NEXT_KEY = re.compile(r"[,;](?=\s*\w+\s*=)")  # so the comma of [0-9]{1,3} parts nothing


def parse_properties(text: str) -> dict[str, str]:
    """From `a=[0-9]+;b=x|y` or `{a = [0-9]+, b = x|y}`."""
    text = text.strip()
    braced = text.startswith("{") and text.endswith("}")
    entries = _NEXT_KEY.split(text[1:-1].rstrip().removesuffix(",")) if braced else text.split(";")
    patterns = {}
    for entry in filter(str.strip, entries):
        key, equals, pattern = map(str.strip, entry.partition("="))
        if not equals or not re.fullmatch(r"\w+", key):
            raise PluginError(f"properties_validation has {entry!r}, where KEY=REGEX is expected")
        try:
            re.compile(pattern)
        except re.error as error:
            raise PluginError(f"properties_validation has a bad expression for {key}: {error}") from None
        patterns[key] = pattern
    return patterns


def check_arguments(patterns: Mapping[str, str], args: Iterable[tuple[str, str]]) -> None:
    """A plugin that declares none takes any."""
    for key, value in args if patterns else ():
        if key not in patterns:
            raise PluginError(f"it has no argument {key!r}; it takes {', '.join(patterns)}")
        if not re.fullmatch(patterns[key], value):
            raise PluginError(f"its argument {key} must match {patterns[key]}, and {value!r} does not")
