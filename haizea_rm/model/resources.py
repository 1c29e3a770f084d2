"""Amounts of what hosts have and VMs need."""

from typing import NamedTuple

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
        return ", ".join([cores, f"{self.mem} MB", *(f"{amount} {name}" for name, amount in self.extra)])
