"""Amounts of what hosts have and VMs need."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from haizea_rm.model.settings.drivers import DISK

CORE = 100
MAX_AMOUNT = 2**31 - 1  # the largest integer that XML-RPC carries


class Resources(NamedTuple):
    cpu: int  # hundredths of a core
    mem: int  # MB
    extra: tuple[tuple[str, int], ...] = ()  # other countable things, sorted by name, each above 0

    @property
    def cores(self) -> float:
        return self.cpu / CORE

    def __str__(self) -> str:
        cores = f"{self.cores:g} core{'' if self.cpu == CORE else 's'}"
        return ", ".join([cores, f"{self.mem} MB", *(amount_of(name, amount) for name, amount in self.extra)])


NOTHING = Resources(0, 0)


def to_hundredths(amount: float) -> str:
    """As cores are written: 2, 0.5 or 0.25."""
    return f"{amount:.2f}".rstrip("0").rstrip(".")


def amount_of(resource: str, amount: int) -> str:
    return f"{amount} MB of {resource}" if resource == DISK else f"{amount} {resource}"


def total_of(parts: Iterable[Resources]) -> Resources:
    cpu, mem, extra = 0, 0, Counter[str]()
    for part in parts:
        cpu, mem = cpu + part.cpu, mem + part.mem
        extra.update(dict(part.extra))
    return Resources(cpu, mem, tuple(sorted(extra.items())))
