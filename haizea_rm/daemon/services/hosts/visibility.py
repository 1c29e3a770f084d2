"""Tells the scheduler on which hosts nobody can vouch for the VMs just now."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from twisted.internet.defer import Deferred

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.model.hosts import HostSet, host_ids
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.events import Sighting
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import State
from haizea_rm.scheduler.capacity.timers import Timers

LAST_CHECK = 2  # seconds before batch work ends at which its hosts are checked
IN_TIME = 0.1  # seconds before that end by which the check must have answered, or the end waits
LONGEST_SLEEP = 30  # seconds, in case the clock steps


class Visibility:
    """A host is unseen from a loss of contact until its next survey, and while a last check is awaited."""

    def __init__(self, engine: Engine, clock: Any, check: Callable[[int, set[int]], Awaitable[None]]) -> None:
        """`check` asks the host with that id about those leases' VMs, or calls `contact_lost`."""
        self._clock = clock
        self._engine = engine
        self._check = check
        self._out_of_contact: dict[int, int] = {}  # by host id: since when
        self._checks: dict[int, list[int]] = defaultdict(list)  # likewise, for each overdue check
        self._told: dict[int, int] = {}
        self.contact_losses: Counter[int] = Counter()  # by host id; a survey is stale once this has grown
        self._last_checks = Timers()  # by lease id
        self._ends: dict[int, tuple[int, HostSet]] = {}  # of those leases: when, and where
        self._alarm = Alarm(clock, self._check_before_ends)

    def is_out_of_contact(self, host_id: int) -> bool:
        return host_id in self._out_of_contact

    def contact_lost(self, host_id: int, since: int) -> None:
        self._out_of_contact.setdefault(host_id, since)
        self.contact_losses[host_id] += 1
        self._tell(host_id)

    def surveyed(self, host_id: int) -> None:
        self._out_of_contact.pop(host_id, None)
        self._tell(host_id)

    def close(self) -> None:
        self._alarm.close()

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases:
            slot = lease.slot if lease.state is State.ACTIVE else None
            if slot and lease.request.type is LeaseType.BEST_EFFORT and slot.stop > self._engine.now():
                self._last_checks.set(lease.id, slot.stop - LAST_CHECK)
                self._ends[lease.id] = slot.stop, hosts_of(slot.placement)
            elif self._ends.pop(lease.id, None):
                self._last_checks.set(lease.id, None)
        self._plan_wake()

    def _plan_wake(self) -> None:
        if (first := self._last_checks.first()) is not None:
            self._alarm.wake_in(min(first - self._engine.wall(), LONGEST_SLEEP))

    def _check_before_ends(self) -> None:
        ending: dict[tuple[int, int], set[int]] = defaultdict(set)
        for lease_id in self._last_checks.pop_due(self._engine.now()):
            end, hosts = self._ends.pop(lease_id)
            for host_id in host_ids(hosts):
                ending[host_id, end].add(lease_id)
        for (host_id, end), lease_ids in ending.items():
            Deferred.fromCoroutine(self._await_check(host_id, end, lease_ids))
        self._plan_wake()

    async def _await_check(self, host_id: int, end: int, lease_ids: set[int]) -> None:
        def overdue() -> None:
            self._checks[host_id].append(end)
            self._tell(host_id)

        timer = self._clock.callLater(max(end - IN_TIME - self._engine.wall(), 0), overdue)
        await self._check(host_id, lease_ids)
        if timer.active():
            timer.cancel()
        else:
            self._checks[host_id].remove(end)
            self._tell(host_id)

    def _tell(self, host_id: int) -> None:
        since = self._out_of_contact.get(host_id, min(self._checks[host_id], default=None))
        if since != self._told.get(host_id):
            sighting = Sighting(host_id, since)
            sighting.apply_to(self._told)
            self._engine.report(sighting)
