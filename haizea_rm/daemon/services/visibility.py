"""Tells the scheduler on which hosts nobody can vouch for the VMs just now."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from twisted.internet.defer import Deferred

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.model.hosts import Host, HostSet, host_ids
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.events import Sighting
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import State
from haizea_rm.scheduler.capacity.timers import Timers

LAST_CHECK = 2  # seconds before batch work ends at which its hosts are checked
LONGEST_SLEEP = 30  # seconds, in case the clock steps


class Visibility:
    """A host is unseen from a lapse of contact until its next survey, and while a last check is awaited."""

    def __init__(self, engine: Engine, clock: Any, check: Callable[[int], Awaitable[object]]) -> None:
        """`check` makes a health check of the host with that id, and calls `lapse` if it fails."""
        self._engine = engine
        self._check = check
        self._lapses: dict[int, int] = {}  # by host id: since when
        self._checks: dict[int, int] = {}  # likewise
        self._told: dict[int, int] = {}
        self.lapse_counts: Counter[int] = Counter()  # by host id; a survey is stale once this has grown
        self._last_checks = Timers()  # by lease id
        self._hosts: dict[int, HostSet] = {}  # of those leases
        self._alarm = Alarm(clock, self._check_before_ends)

    def has_lapsed(self, host_id: int) -> bool:
        return host_id in self._lapses

    def lapse(self, host_id: int, since: int) -> None:
        self._lapses.setdefault(host_id, since)
        self.lapse_counts[host_id] += 1
        self._tell(host_id)

    def surveyed(self, host_id: int) -> None:
        self._lapses.pop(host_id, None)
        self._tell(host_id)

    def close(self) -> None:
        self._alarm.close()

    def host_changed(self, host: Host, before: Host | None) -> None:
        """Health checks and surveys say what matters here."""

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases:
            slot = lease.slot if lease.state is State.ACTIVE else None
            if slot and lease.request.type is LeaseType.BEST_EFFORT and slot.stop > self._engine.now():
                self._last_checks.set(lease.id, slot.stop - LAST_CHECK)
                self._hosts[lease.id] = hosts_of(slot.placement)
            elif self._hosts.pop(lease.id, None):
                self._last_checks.set(lease.id, None)
        self._plan_wake()

    def _plan_wake(self) -> None:
        if (first := self._last_checks.first()) is not None:
            self._alarm.wake_in(min(first - self._engine.wall(), LONGEST_SLEEP))

    def _check_before_ends(self) -> None:
        for lease_id in self._last_checks.pop_due(self._engine.now()):
            for host_id in set(host_ids(self._hosts.pop(lease_id))) - self._checks.keys():
                self._checks[host_id] = self._engine.now() + LAST_CHECK
                Deferred.fromCoroutine(self._await_check(host_id))
        self._plan_wake()

    async def _await_check(self, host_id: int) -> None:
        self._tell(host_id)
        await self._check(host_id)
        del self._checks[host_id]
        self._tell(host_id)

    def _tell(self, host_id: int) -> None:
        since = self._lapses.get(host_id, self._checks.get(host_id))
        if since != self._told.get(host_id):
            sighting = Sighting(host_id, since)
            sighting.apply_to(self._told)
            self._engine.report(sighting)
