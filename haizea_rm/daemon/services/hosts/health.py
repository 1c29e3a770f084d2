"""Health checks: now and then for every host, and for a reservation's hosts before it starts."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.drivers.calls import Failure, failure_of
from haizea_rm.drivers.interface import Driver
from haizea_rm.formats.config.file import Health
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.hosts import Host, HostSet, HostState, Silence, host_ids
from haizea_rm.model.lease import Lease
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import State

log = logging.getLogger(__name__)

LAST_CHECK = 2  # seconds before a reservation's VMs are started
GATHERING = 0.25  # seconds that a verdict waits for others, so that they make one change


@dataclass(slots=True)
class _Record:
    """Of one host's checks."""

    timer: Any = None
    busy: bool = False
    failures: int = 0  # in a row
    failing_since: int = 0
    urgent_tries: int = 0  # left before a failure makes it silent
    waiters: list[Deferred[bool]] = field(default_factory=list)


class HealthChecks:
    def __init__(
        self, engine: Engine, driver: Driver, clock: Any, on_trouble: Callable[[int, int], None]
    ) -> None:
        """`on_trouble` gets a host's id and the time when it begins to fail, and when it passes again."""
        self._engine = engine
        self._driver = driver
        self._clock = clock
        self._on_trouble = on_trouble
        self._settings = Health()
        self._can_probe = False
        self._records: dict[int, _Record] = {}  # by host id
        self._verdicts: dict[int, Silence | None] = {}  # by host id; not yet on disk
        self._verdict_alarm = Alarm(clock, self._pass_verdicts)
        self._start_alarm = Alarm(clock, self._check_before_starts)
        self._looked_ahead = 0  # when it last looked for starts
        self._needed: HostSet = 0  # by starts that were planned since then, at short notice
        self._maintenance: dict[int, Lease] = {}  # unfinished, by id

    def configure(self, settings: Health, can_probe: bool) -> None:
        self._settings, self._can_probe = settings, can_probe
        hosts = self._engine.scheduler.hosts
        watched = {host.id for host in hosts.values() if can_probe or host.silence}
        for host_id in self._records.keys() - watched:
            _answer(self._forget(host_id), True)
        for index, host in enumerate(hosts.values()):
            if host.id in watched:
                self._records.setdefault(host.id, _Record())
                self._check_in(0 if host.silence else settings.every * index / len(hosts), host.id)
        self.leases_changed(())

    def close(self) -> None:
        self._verdict_alarm.close()
        self._start_alarm.close()
        for host_id in list(self._records):
            self._forget(host_id)

    async def passes(self, host_id: int, *, urgent: bool) -> bool:
        """Whether it passes a check now. After an urgent one, two failures in a row make it silent."""
        if host_id not in self._records:
            return True
        waiter: Deferred[bool] = Deferred()
        self._records[host_id].waiters.append(waiter)
        self._check_soon(host_id, urgent=urgent)
        return await waiter

    def host_changed(self, host: Host, before: Host | None) -> None:
        if (record := self._records.get(host.id)) and before and before.silence and host.answers:
            self._verdicts.pop(host.id, None)
            if record.failures:  # it was an operator who brought it up
                self._check_soon(host.id, urgent=True)

    def leases_changed(self, leases: Collection[Lease]) -> None:
        now = self._engine.now()
        for lease in leases:
            if lease.finished:
                self._maintenance.pop(lease.id, None)
            elif lease.request.type is LeaseType.MAINTENANCE:
                self._maintenance[lease.id] = lease
            elif (
                self._can_probe and lease.slot and now < lease.slot.begin <= now + self._settings.before_start
            ):
                self._needed |= hosts_of(lease.slot.placement)
        if self._can_probe:
            self._start_alarm.wake_in(0)

    def _forget(self, host_id: int) -> _Record:
        _cancel(record := self._records.pop(host_id))
        return record

    def _check_before_starts(self) -> None:
        if not self._can_probe:
            return
        with suppress(UnavailableError):  # its rebuild sets the alarm again
            scheduler, now = self._engine.scheduler, self._engine.now()
            for lead in {self._settings.before_start, min(self._settings.before_start, LAST_CHECK)}:
                self._needed |= self._hosts_due(max(self._looked_ahead + lead, now), now + lead)
                if (begin := scheduler.next_beginning(now + lead)) is not None:
                    # No longer than `every`, in case the clock steps.
                    self._start_alarm.wake_in(min(begin - lead - self._engine.wall(), self._settings.every))
            needed, self._needed, self._looked_ahead = self._needed, 0, now
            for host_id in self._records.keys() & host_ids(needed):
                self._check_soon(host_id, urgent=True)

    def _hosts_due(self, after: int, until: int) -> HostSet:
        """Maintenance needs no working host."""
        hosts = self._engine.scheduler.hosts_due(after, until)
        for lease in self._maintenance.values():
            if lease.slot and after < lease.slot.begin <= until:
                hosts &= ~lease.request.hosts
        return hosts

    def _check_soon(self, host_id: int, *, urgent: bool) -> None:
        record = self._records[host_id]
        record.urgent_tries = record.urgent_tries or (2 if urgent else 0)
        self._check_in(0, host_id)

    def _check_in(self, seconds: float, host_id: int) -> None:
        record = self._records[host_id]
        if not record.busy:
            _cancel(record)
            record.timer = self._clock.callLater(
                0 if record.waiters else seconds, lambda: Deferred.fromCoroutine(self._check(host_id, record))
            )

    async def _check(self, host_id: int, record: _Record) -> None:
        host, began, failure = self._engine.hosts[host_id], self._engine.now(), None
        checked = bool(record.waiters) or self._is_checked(host)
        if host.silence and host.silence.unlisted:
            failure = Failure(host.silence.cause)
        elif checked and self._can_probe:
            record.busy = True
            failure = await failure_of(partial(self._driver.probe, host))
            record.busy = False
        if self._records.get(host_id) is not record:
            return
        host, wait = self._engine.hosts[host_id], float(self._settings.every)
        if failure:
            wait = self._failed(host, record, failure, began)
        elif checked:
            self._passed(host, record)
        _answer(record, not failure)
        self._check_in(wait, host_id)

    def _passed(self, host: Host, record: _Record) -> None:
        if record.failures or host.silence:
            self._on_trouble(host.id, self._engine.now())
        record.failures = record.urgent_tries = 0
        if host.answers:
            self._verdicts.pop(host.id, None)
            return
        if not self._verdicts:
            self._check_the_like(lambda other, _: not other.answers)
        self._judge(host.id, None)

    def _failed(self, host: Host, record: _Record, failure: Failure, began: int) -> float:
        """Returns the seconds until the next check."""
        settings = self._settings
        record.failures += 1
        if record.failures == 1:
            record.failing_since = began
            self._on_trouble(host.id, began)
        silence = host.silence
        if silence is None:
            log.warning("%s failed a health check: %s", host.name, failure)
            tries, record.urgent_tries = record.urgent_tries, max(record.urgent_tries - 1, 0)
            if tries > 1:
                return 0
            if not tries and (record.failures < settings.failures or self._in_maintenance(host.id)):
                return settings.every
            if not self._verdicts:
                self._check_the_like(lambda other, each: other.answers and each.failures > 0)
            silence = Silence(record.failing_since, f"health check failed: {failure.cause}", failure.detail)
        lasted = max(self._engine.now() - silence.since, 0)
        left = settings.give_up_after - lasted
        self._judge(host.id, silence._replace(given_up=silence.given_up or left <= 0))
        wait = min(1 + lasted / 10, settings.every)  # a short fault is soon forgotten
        return min(wait, left) if left > 0 else wait

    def _in_maintenance(self, host_id: int) -> bool:
        """A reboot then is no fault, and should move no later reservation."""
        windows = [lease for lease in self._maintenance.values() if lease.state is State.ACTIVE]
        return any(lease.request.hosts >> host_id & 1 for lease in windows)

    def _is_checked(self, host: Host) -> bool:
        """One that an operator has taken out of use is checked only while that can matter."""
        if host.state is HostState.UP or host.silence:
            return True
        with suppress(UnavailableError):
            return host.state is HostState.DRAINING and bool(
                self._engine.scheduler.hosts_in_use() >> host.id & 1
            )
        return False

    def _check_the_like(self, is_like: Callable[[Host, _Record], bool]) -> None:
        """Hosts that share a fault go and return together, or rivals could take part of a promise's hosts."""
        for host_id, record in self._records.items():
            if is_like(self._engine.hosts[host_id], record):
                self._check_in(0, host_id)

    def _judge(self, host_id: int, silence: Silence | None) -> None:
        if silence == self._engine.hosts[host_id].silence:
            self._verdicts.pop(host_id, None)
        else:
            self._verdicts[host_id] = silence
            self._verdict_alarm.wake_in(GATHERING)

    def _pass_verdicts(self) -> None:
        try:
            present = self._engine.scheduler.hosts
            verdicts = [item for item in self._verdicts.items() if item[0] in present]
            self._engine.change_hosts([present[each]._replace(silence=silence) for each, silence in verdicts])
        except UnavailableError:
            self._verdict_alarm.back_off()
        else:
            self._verdicts.clear()
            self._verdict_alarm.recovered()


def _answer(record: _Record, passed: bool) -> None:
    waiters, record.waiters = record.waiters, []
    for waiter in waiters:
        waiter.callback(passed)


def _cancel(record: _Record) -> None:
    if record.timer and record.timer.active():
        record.timer.cancel()
