"""Timing in turns, so that whatever slows the machine slows the work and its unit alike."""

import subprocess
import time
from statistics import median
from typing import NamedTuple


class SkippedError(Exception):
    """The benchmark lacks its input."""


class Figure(NamedTuple):
    work: str
    value: float
    target: float  # at most
    unit: str
    detail: str

    @property
    def met(self):
        return self.value <= self.target

    def __str__(self):
        verdict = "met" if self.met else "MISSED"
        figure = f"{self.value:6.2f} {self.unit:<10}  target {self.target:<4g}"
        return f"{self.work:<48}{figure} {verdict:<6}  {self.detail}"


def medians_in_turns(rounds, *works):
    """The median seconds that each of `works` takes."""
    return list(map(median, times_in_turns(rounds, *works)))


def times_in_turns(rounds, *works):
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            began = time.perf_counter()
            work()
            taken.append(time.perf_counter() - began)
    return times


def process(*command):
    """Work that is one whole process."""
    return lambda: subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
