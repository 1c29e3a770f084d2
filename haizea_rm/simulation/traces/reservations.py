"""Reservations that take a given share of a site."""

from collections.abc import Iterable
from heapq import heappop, heappush
from random import Random
from typing import NamedTuple

from haizea_rm.model.durations import format_duration
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import Host
from haizea_rm.model.request import LeaseType, Request, Role
from haizea_rm.model.resources import Resources
from haizea_rm.model.workload import Job

MAX_RESERVATIONS = 200_000


class Mix(NamedTuple):
    share: float  # of `room` over `span`, from 0 to 1
    room: int  # how many VMs the site holds
    span: int
    durations: tuple[int, int]  # the least and the most
    vms: tuple[int, int]
    notice: int
    size: Resources


def room_for(size: Resources, hosts: Iterable[Host]) -> int:
    return sum(min(host.capacity.cpu // size.cpu, host.capacity.mem // size.mem) for host in hosts)


def generate(mix: Mix, seed: int) -> list[Job]:
    """Spread between the first notice and the end of the span, and never more at once than the site holds."""
    if mix.vms[1] > mix.room:
        raise InputError(f"a reservation may have {mix.vms[1]} VMs, but the site holds {mix.room}")
    latitude = mix.span - mix.notice - mix.durations[1]
    if latitude < 0:
        least = format_duration(mix.notice + mix.durations[1])
        raise InputError(f"the span must be at least the notice and the longest duration together: {least}")
    random = Random(seed)
    shapes = _shapes(mix, random)
    total = sum(vms * duration for vms, duration in shapes)
    jobs: list[Job] = []
    ends: list[tuple[int, int]] = []
    start = placed = busy = 0
    for vms, duration in shapes:
        # Each has a stretch of the span in proportion to its work, and starts somewhere in that.
        start = max(start, mix.notice + int((placed + random.random() * vms * duration) / total * latitude))
        while busy + vms > mix.room:
            end, freed = heappop(ends)
            start, busy = max(start, end), busy - freed
        if start + duration > mix.span:
            raise InputError(
                "the reservations do not fit side by side between the first notice and the end of the span: "
                "lower the share, their size or the notice"
            )
        heappush(ends, (start + duration, vms))
        placed, busy = placed + vms * duration, busy + vms
        roles = (Role("", vms, mix.size),)
        request = Request(LeaseType.RESERVATION, duration, roles, start, name=f"generated:{len(jobs) + 1}")
        jobs.append(Job(start - mix.notice, request, duration))
    return jobs


def _shapes(mix: Mix, random: Random) -> list[tuple[int, int]]:
    """VMs and durations, as many as come nearest to the share."""
    shapes: list[tuple[int, int]] = []
    missing = mix.share * mix.room * mix.span
    while len(shapes) <= MAX_RESERVATIONS:
        vms, duration = _between(*mix.vms, random), _between(*mix.durations, random)
        if vms * duration > 2 * missing:
            if not shapes:
                raise InputError("the share is less than one reservation: raise it, or lengthen the span")
            return shapes
        shapes.append((vms, duration))
        missing -= vms * duration
    raise InputError(f"that takes more than the limit of {MAX_RESERVATIONS} reservations")


def _between(least: int, most: int, random: Random) -> int:
    """Unlike randint(), random() is promised to give the same draws in every Python."""
    return least + int(random.random() * (most - least + 1))
