"""Host names with ranges, such as node[001-144]."""

import math
import re
from collections.abc import Iterable, Iterator

from haizea_rm.formats.values.basic import MAX_TEXT, parse_text, shown
from haizea_rm.model.errors import InputError

MAX_HOSTS = 100_000

_RANGES = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?:/([1-9]\d{0,17}))?)?", re.ASCII)
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_BETWEEN_NAMES = re.compile(r",(?![^\[]*\])")


def parse_host_names(value: object, room: int = MAX_HOSTS) -> list[str]:
    """The names that a pattern, or several with commas between, stands for: at most `room` of them."""
    return parse_host_list([value], room)


def parse_host_list(values: Iterable[object], room: int = MAX_HOSTS) -> list[str]:
    """As `parse_host_names`, for each value in turn. All are counted before any name is built."""
    patterns = [pattern for pattern, _ in counted_patterns(values, room)]
    return [name for pattern in patterns for name in (_expand(pattern) if "[" in pattern else [pattern])]


def counted_patterns(values: Iterable[object], room: int) -> Iterator[tuple[str, int]]:
    """Each pattern, and how many names it stands for."""
    for value in values:
        for text in _BETWEEN_NAMES.split(parse_text(value, 4 * MAX_TEXT)):
            pattern = _RANGES.sub(lambda ranges: ranges[0].replace(" ", ""), parse_text(text))
            if not _NAME.fullmatch(_RANGES.sub("0", pattern)):
                raise InputError(
                    f"{shown(pattern)} is not a host name: use letters, digits, . - _ and ranges like [01-16]"
                )
            room -= (names := math.prod(map(_count, _RANGES.findall(pattern))))
            if room < 0:
                raise InputError(f"{shown(pattern)} takes the site past the limit of {MAX_HOSTS} hosts")
            yield pattern, names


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
    except (NodeSetException, AssertionError) as error:  # it asserts that a range spans under 10**9
        raise InputError(f"cannot expand {shown(pattern)}: {error}") from None
