"""Haizea's probes: what goes into the data file, gathered from what the scheduler decides."""

from collections import Counter
from collections.abc import Iterable

from haizea_rm.formats.legacy.accounting import Accounting
from haizea_rm.formats.legacy.datafile import Data, Number
from haizea_rm.model.hosts import Host, host_ids
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.events import Outcome
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import WAITING, State

_SLOWDOWN_BOUND = 10  # seconds
_COMPLETED, _QUEUE, _CPU, _DISK = "Best-effort completed", "Queue size", "CPU utilization", "Disk usage"
_COUNTERS = {
    "ar": ("Accepted AR", "Rejected AR"),
    "immediate": ("Accepted Immediate", "Rejected Immediate"),
    "best-effort": (_COMPLETED, _QUEUE),
    "cpu-utilization": (_CPU,),
    "disk-usage": (_DISK,),
}
_PROMISES = {LeaseType.RESERVATION: "AR", LeaseType.IMMEDIATE: "Immediate"}
_SAVED = (State.SUSPENDED_PENDING, State.SUSPENDED_QUEUED, State.SUSPENDED_SCHEDULED, State.MIGRATING)


class Probes:
    def __init__(self, accounting: Accounting, hosts: Iterable[Host], caches: bool, zero: int = 0) -> None:
        """With `caches`, hosts keep images besides each VM's own copy. Times count from `zero`."""
        self._accounting, self._caches, self._zero = accounting, caches, zero
        self._cpu = sum(host.capacity.cpu for host in hosts)
        self._points: dict[str, list[tuple[int, Number]]] = {
            name: [(0, 0)] for probe in accounting.probes for name in _COUNTERS[probe]
        }
        self._finished: dict[int, dict[str, Number]] = {}
        self._waiting: set[int] = set()
        self._busy: dict[int, int] = {}  # CPU by lease
        self._total_busy = 0
        self._disks: dict[
            int | tuple[int, str], Counter[int]
        ] = {}  # MB by host, of a lease or a cached image
        self._stored: Counter[int] = Counter()

    def decided(self, kind: LeaseType, accepted: bool, now: int) -> None:
        if kind in _PROMISES:
            self._count(f"{'Accepted' if accepted else 'Rejected'} {_PROMISES[kind]}", now)

    def note(self, outcome: Outcome, now: int) -> None:
        for lease in outcome.changed.values():
            self._note_lease(lease, now)
        self._set(_QUEUE, len(self._waiting), now)
        self._set(_CPU, self._total_busy / self._cpu, now)
        if _DISK in self._points:
            self._note_disks(outcome, now)

    def data(self, now: int, start: str | None) -> Data:
        end = max(now - self._zero, 0)
        run: dict[str, Number | None] = {}
        for name, points in self._points.items():
            if name not in (_QUEUE, _CPU, _DISK):
                run[f"Total {name[0].lower()}{name[1:]}"] = points[-1][1]
            if name == _COMPLETED:
                run["all-best-effort"] = points[-1][0] if self._finished else None
        return Data(
            format="haizea-data-1",
            start=start,
            attributes=dict(self._accounting.attributes),
            run=run,
            leases=dict(sorted(self._finished.items())),
            counters={
                name: _series(points, end, name in (_QUEUE, _CPU)) for name, points in self._points.items()
            },
        )

    def _note_lease(self, lease: Lease, now: int) -> None:
        (self._waiting.add if lease.state in WAITING else self._waiting.discard)(lease.id)
        self._total_busy -= self._busy.pop(lease.id, 0)
        if lease.vms and lease.state not in _SAVED:
            self._busy[lease.id] = sum([lease.request.roles[vm.role].size.cpu for vm in lease.vms])
            self._total_busy += self._busy[lease.id]
        completed = lease.state is State.DONE and lease.request.type is LeaseType.BEST_EFFORT
        if completed and _COMPLETED in self._points and lease.id not in self._finished:
            self._finished[lease.id] = {
                "Waiting time": (now if lease.started is None else lease.started) - lease.submitted,
                "Slowdown": ((lease.ended or now) - lease.submitted) / max(lease.worked, _SLOWDOWN_BOUND),
            }
            self._count(_COMPLETED, now)

    def _note_disks(self, outcome: Outcome, now: int) -> None:
        for lease in outcome.changed.values():
            request, copies = lease.request, Counter[int]()
            for vm in lease.vms:
                copies[vm.host] += request.roles[vm.role].image_size or request.image_size
            self._store(lease.id, copies)
        if self._caches:
            for image, hosts in outcome.evictions:
                for host in host_ids(hosts):
                    self._store((host, image), Counter())
            for image, size, hosts in outcome.transfers:
                for host in host_ids(hosts):
                    self._store((host, image), Counter({host: size}))
        self._set(_DISK, max(self._stored.values(), default=0), now)

    def _store(self, owner: int | tuple[int, str], megabytes: Counter[int]) -> None:
        self._stored.subtract(self._disks.pop(owner, {}))
        if megabytes:
            self._disks[owner] = megabytes
            self._stored.update(megabytes)

    def _count(self, name: str, now: int) -> None:
        if points := self._points.get(name):
            self._set(name, points[-1][1] + 1, now)

    def _set(self, name: str, value: Number, now: int) -> None:
        """One point an instant, and only where the value changes."""
        if (points := self._points.get(name)) and points[-1][1] != value:
            time = max(now - self._zero, points[-1][0])  # a real clock may step back
            if points[-1][0] == time:
                points.pop()
            if not points or points[-1][1] != value:
                points.append((time, value))


def _series(
    points: list[tuple[int, Number]], end: int, averaged: bool
) -> list[tuple[int, Number] | tuple[int, Number, Number]]:
    """Up to the end of the run, perhaps with the time-weighted average so far."""
    series: list[tuple[int, Number] | tuple[int, Number, Number]] = []
    area, (since, level) = 0.0, points[0]
    for time, value in points if points[-1][0] >= end else [*points, (end, points[-1][1])]:
        area, since, level = area + level * (time - since), time, value
        series.append((time, value, area / time if time else value) if averaged else (time, value))
    return series
