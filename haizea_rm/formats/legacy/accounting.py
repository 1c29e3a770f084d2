"""What the configuration asks of Haizea's accounting file."""

from collections.abc import Mapping
from typing import Annotated

from haizea_rm.formats.schema import FilePath, Section, parse_list, parsed_by
from haizea_rm.formats.values.basic import parse_text, parse_word
from haizea_rm.model.errors import InputError

MAX_ATTRIBUTES = 64
PROBES = ("ar", "immediate", "best-effort", "cpu-utilization", "disk-usage")


def parse_attributes(value: object) -> dict[str, str]:
    """A mapping, or text such as `site=lab,run=2`."""
    if isinstance(value, Mapping):
        pairs = [[name, text or ""] for name, text in value.items()]
    else:
        pairs = [item.split("=", 1) for item in parse_text(value, 4096).split(",") if item.strip()]
    if len(pairs) > MAX_ATTRIBUTES or not all(len(pair) == 2 and parse_text(pair[0]) for pair in pairs):
        raise InputError(f"expected up to {MAX_ATTRIBUTES} names with values, as in site=lab,run=2")
    return {parse_text(name): parse_text(text) for name, text in pairs}


def _parse_probes(value: object) -> tuple[str, ...]:
    names = parse_list(value.replace(",", " ").split() if isinstance(value, str) else value, MAX_ATTRIBUTES)
    return tuple(dict.fromkeys(parse_word(name, PROBES) for name in names))


class Accounting(Section):
    file: FilePath
    probes: Annotated[tuple[str, ...], parsed_by(_parse_probes)] = PROBES
    attributes: Annotated[Mapping[str, str], parsed_by(parse_attributes)] = {}
