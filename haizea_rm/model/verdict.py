"""The answer to "would this fit?"."""

from typing import NamedTuple


class Alternative(NamedTuple):
    start: int
    numnodes: int


class Verdict(NamedTuple):
    fits: bool
    reason: str = ""  # for a refusal, the whole story: the other fields repeat it as data
    blockers: tuple[int, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
