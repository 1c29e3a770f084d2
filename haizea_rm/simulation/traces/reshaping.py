"""Cutting a period out of a workload, and scaling it."""

from collections.abc import Iterable
from decimal import Decimal

from haizea_rm.model.request import UNLIMITED
from haizea_rm.model.workload import Job


def wanted_from(job: Job) -> int:
    """The time that puts a request in a period: a reservation counts where it is to run."""
    return job.arrival if job.request.start is None else job.request.start


def cut(jobs: Iterable[Job], start: int, end: int | None) -> list[Job]:
    """The requests from `start` to just before `end`, on a clock that has `start` as 0."""

    def shifted(time: int | None) -> int | None:
        return None if time is None else max(time - start, 0)

    return [
        Job(
            max(job.arrival - start, 0),
            job.request._replace(start=shifted(job.request.start), deadline=shifted(job.request.deadline)),
            job.runtime,
        )
        for job in jobs
        if start <= wanted_from(job) and (end is None or wanted_from(job) < end)
    ]


def scale(job: Job, rate: Decimal, vms: Decimal, durations: Decimal) -> Job:
    """Arrivals and starts come `rate` times as fast. A deadline keeps its slack, in proportion."""

    def longer(seconds: int) -> int:
        return seconds if seconds == UNLIMITED else _times(seconds, durations)

    request = job.request
    start, deadline, duration = request.start, request.deadline, longer(request.duration)
    if request.start is not None:
        start = round(request.start / rate)
        if deadline is not None:
            deadline = start + _times(deadline - request.start, durations)
    roles = tuple(role._replace(count=_times(role.count, vms)) for role in request.roles)
    request = request._replace(start=start, deadline=deadline, duration=duration, roles=roles)
    return Job(round(job.arrival / rate), request, min(longer(job.runtime), duration))


def _times(amount: int, factor: Decimal) -> int:
    """To the nearest whole number, with halves going up, and at least 1."""
    return max(int(amount * factor + Decimal("0.5")), 1)
