"""A workload in figures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import ceil
from statistics import mean
from typing import TypedDict

from haizea_rm.model.hosts import Host
from haizea_rm.model.request import LeaseType
from haizea_rm.model.resources import CORE
from haizea_rm.model.workload import Job
from haizea_rm.simulation.traces.reshaping import wanted_from

_HOUR = 3600


class Spread(TypedDict):
    min: float
    median: float
    mean: float
    p90: float
    max: float


class Description(TypedDict):
    requests: int
    types: dict[str, int]
    first_arrival: int
    last_arrival: int
    span: int
    vm_hours: float
    core_hours: float
    mean_cores: float
    hosts: int | None
    load: float | None
    vms: Spread
    duration: Spread
    runtime: Spread
    notice: Spread | None


def describe(jobs: Sequence[Job], hosts: Sequence[Host]) -> Description:
    """There must be a job."""
    types = Counter(job.request.type for job in jobs)
    # Queued work counts when it arrives: the last job's long tail would otherwise thin out the load.
    last = max(
        wanted_from(job) + job.runtime * (job.request.type is not LeaseType.BEST_EFFORT) for job in jobs
    )
    span = last or max(job.runtime for job in jobs)
    cpu_time = sum(job.runtime * role.count * role.size.cpu for job in jobs for role in job.request.roles)
    notices = [job.request.start - job.arrival for job in jobs if job.request.start is not None]
    return {
        "requests": len(jobs),
        "types": {kind.value: types[kind] for kind in LeaseType if types[kind]},
        "first_arrival": min(job.arrival for job in jobs),
        "last_arrival": max(job.arrival for job in jobs),
        "span": span,
        "vm_hours": round(sum(job.runtime * job.request.numnodes for job in jobs) / _HOUR, 2),
        "core_hours": round(cpu_time / CORE / _HOUR, 2),
        "mean_cores": round(cpu_time / CORE / span, 2),
        "hosts": len(hosts) or None,
        "load": round(cpu_time / span / sum(host.capacity.cpu for host in hosts), 4) if hosts else None,
        "vms": _spread(job.request.numnodes for job in jobs),
        "duration": _spread(job.request.duration for job in jobs),
        "runtime": _spread(job.runtime for job in jobs),
        "notice": _spread(notices) if notices else None,
    }


def _spread(values: Iterable[int]) -> Spread:
    """Percentiles are by nearest rank."""
    ranked = sorted(values)
    return {
        "min": ranked[0],
        "median": ranked[ceil(len(ranked) / 2) - 1],
        "mean": round(mean(ranked), 2),
        "p90": ranked[ceil(len(ranked) * 9 / 10) - 1],
        "max": ranked[-1],
    }
