"""Host names with ranges, such as node[001-144]."""

import math
import re

from haizea_rm.formats.values import MAX_TEXT, parse_text, shown
from haizea_rm.model.errors import InputError

MAX_HOSTS = 100_000

_RANGES = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?:/([1-9]\d{0,17}))?)?", re.ASCII)
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_BETWEEN_NAMES = re.compile(r",(?![^\[]*\])")


def parse_host_names(value: object, room: int = MAX_HOSTS) -> list[str]:
    """The names that a pattern, or several with commas between, stands for: at most `room` of them."""
    names: list[str] = []
    for pattern in _BETWEEN_NAMES.split(parse_text(value, 4 * MAX_TEXT)):
        pattern = _RANGES.sub(lambda ranges: ranges[0].replace(" ", ""), parse_text(pattern))
        if not _NAME.fullmatch(_RANGES.sub("0", pattern)):
            raise InputError(
                f"{shown(pattern)} is not a host name: use letters, digits, . - _ and ranges like [01-16]"
            )
        # NodeSet builds every name at once, so count first.
        if len(names) + math.prod(map(_count, _RANGES.findall(pattern))) > room:
            raise InputError(f"{shown(pattern)} takes the site past the limit of {MAX_HOSTS} hosts")
        names += _expand(pattern) if "[" in pattern else [pattern]
    return names


def _count(ranges: str) -> int:
    count = 0
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"{shown(part)} is not a rising range of numbers, like 1-16")
        count += (int(match[2] or match[1]) - int(match[1])) // int(match[3] or 1) + 1
    return count


def _expand(pattern: str) -> list[str]:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(pattern, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise InputError(f"cannot expand {shown(pattern)}: {error}") from None
