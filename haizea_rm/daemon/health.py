"""Health checks: now and then for every host, and for a reservation's hosts before it starts."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred

from haizea_rm.daemon.alarm import Alarm
from haizea_rm.daemon.engine import Engine
from haizea_rm.drivers.calls import failure_of
from haizea_rm.drivers.interface import Driver
from haizea_rm.formats.config import Health
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.hosts import Host, HostSet, HostState, Silence, host_ids, host_set
from haizea_rm.model.lease import Lease
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import State

log = logging.getLogger(__name__)

LAST_CHECK = 2  # seconds before a reservation's VMs are started
GATHERING = 0.25  # seconds that a verdict waits for others, so that they make one change
GRACE = 600  # seconds after start-up in which a host with VMs, not yet heard from, stays up


@dataclass(slots=True)
class _Patient:
    timer: Any = None
    busy: bool = False
    failures: int = 0  # in a row
    failing_since: float = 0
    urgent_tries: int = 0  # left before a failure puts it down


class HealthChecks:
    def __init__(self, engine: Engine, driver: Driver, clock: Any) -> None:
        self._engine = engine
        self._driver = driver
        self._clock = clock
        self._settings: Health | None = None
        self._patients: dict[int, _Patient] = {}  # by host id
        self._verdicts: dict[int, str] = {}  # not yet on disk: why a host is down, or nothing if it is well
        self._verdict_alarm = Alarm(clock, self._pass_verdicts)
        self._start_alarm = Alarm(clock, self._check_before_starts)
        self._looked_ahead = 0  # when it last looked for starts
        self._needed: HostSet = 0  # by starts that were planned since then, at short notice
        self._unheard: HostSet = 0
        self._grace_ends = 0.0
        self._maintenance: dict[int, Lease] = {}  # unfinished, by id

    def excuse_busy_hosts(self) -> None:
        """After a power cut or a reboot the network may be late, and putting a host down costs its VMs."""
        leases = self._engine.scheduler.leases.values()
        self._unheard = host_set(vm.host for lease in leases for vm in lease.vms)
        self._grace_ends = self._clock.seconds() + GRACE

    def configure(self, settings: Health | None) -> None:
        """None if hosts cannot be checked."""
        self._settings = settings
        hosts = self._engine.scheduler.hosts
        for host_id in self._patients.keys() - (hosts if settings else ()):
            _cancel(self._patients.pop(host_id))
        for index, host in enumerate(hosts.values()):
            if settings:
                self._patients.setdefault(host.id, _Patient())
                self._check_in(0 if host.silence else settings.every * index / len(hosts), host.id)
            elif host.silence:
                self._judge(host.id, "")
        self.leases_changed(())

    def close(self) -> None:
        self._verdict_alarm.close()
        self._start_alarm.close()
        while self._patients:
            _cancel(self._patients.popitem()[1])

    def host_changed(self, host: Host, before: Host | None) -> None:
        if (patient := self._patients.get(host.id)) and before and host.status is not before.status:
            self._verdicts.pop(host.id, None)
            if host.answers:
                patient.failures = patient.urgent_tries = 0

    def leases_changed(self, leases: Collection[Lease]) -> None:
        now = self._engine.now()
        for lease in leases:
            if lease.finished:
                self._maintenance.pop(lease.id, None)
            elif lease.request.type is LeaseType.MAINTENANCE:
                self._maintenance[lease.id] = lease
            elif (
                self._settings and lease.slot and now < lease.slot.begin <= now + self._settings.before_start
            ):
                self._needed |= hosts_of(lease.slot.placement)
        if self._settings:
            self._start_alarm.wake_in(0)

    def _check_before_starts(self) -> None:
        if not self._settings:
            return
        with suppress(UnavailableError):  # its rebuild sets the alarm again
            scheduler, now = self._engine.scheduler, self._engine.now()
            for lead in {self._settings.before_start, min(self._settings.before_start, LAST_CHECK)}:
                self._needed |= self._hosts_due(max(self._looked_ahead + lead, now), now + lead)
                if (begin := scheduler.next_beginning(now + lead)) is not None:
                    # No longer than `every`, in case the system clock steps.
                    self._start_alarm.wake_in(min(begin - lead - self._engine.wall(), self._settings.every))
            needed, self._needed, self._looked_ahead = self._needed, 0, now
            for host_id in self._patients.keys() & host_ids(needed):
                patient = self._patients[host_id]
                patient.urgent_tries = patient.urgent_tries or 2
                self._check_in(0, host_id)

    def _hosts_due(self, after: int, until: int) -> HostSet:
        """Maintenance needs no working host."""
        hosts = self._engine.scheduler.hosts_due(after, until)
        for lease in self._maintenance.values():
            if lease.slot and after < lease.slot.begin <= until:
                hosts &= ~lease.request.hosts
        return hosts

    def _check_in(self, seconds: float, host_id: int) -> None:
        patient = self._patients[host_id]
        if not patient.busy:
            _cancel(patient)
            patient.timer = self._clock.callLater(
                seconds, lambda: Deferred.fromCoroutine(self._check(host_id, patient))
            )

    async def _check(self, host_id: int, patient: _Patient) -> None:
        host, failure = self._engine.hosts[host_id], None
        if self._is_ours_to_judge(host):
            patient.busy = True
            failure = await failure_of(partial(self._driver.probe, host))
            patient.busy = False
        if not self._settings or self._patients.get(host_id) is not patient:
            return
        wait: float = self._settings.every
        if failure:
            wait = self._failed(self._engine.hosts[host_id], patient, failure, self._settings)
        elif failure is not None:
            self._passed(self._engine.hosts[host_id], patient)
        self._check_in(wait, host_id)

    def _passed(self, host: Host, patient: _Patient) -> None:
        patient.failures = patient.urgent_tries = 0
        self._unheard &= ~(1 << host.id)
        if host.answers:
            self._verdicts.pop(host.id, None)
            return
        if not self._verdicts:
            self._check_the_like(lambda other, _: not other.answers)
        self._judge(host.id, "")

    def _failed(self, host: Host, patient: _Patient, failure: str, settings: Health) -> float:
        """Returns the seconds until the next check."""
        now = self._clock.seconds()
        patient.failures += 1
        if host.answers or patient.failures == 1:
            patient.failing_since = now
        if host.answers:
            log.warning("%s failed a health check: %s", host.name, failure)
            tries, patient.urgent_tries = patient.urgent_tries, max(patient.urgent_tries - 1, 0)
            if tries > 1:
                return 0
            if not tries and (patient.failures < settings.failures or self._is_excused(host.id, now)):
                return settings.every
            if not self._verdicts:
                self._check_the_like(lambda other, each: other.answers and each.failures > 0)
        self._judge(host.id, f"health check failed: {failure}")
        return min(1 + (now - patient.failing_since) / 10, settings.every)  # a short fault is soon forgotten

    def _is_excused(self, host_id: int, now: float) -> bool:
        """A reboot during maintenance is no fault, and should move no later reservation."""
        hosts = self._unheard if now < self._grace_ends else 0
        for lease in self._maintenance.values():
            if lease.state is State.ACTIVE:
                hosts |= lease.request.hosts
        return bool(hosts >> host_id & 1)

    def _is_ours_to_judge(self, host: Host) -> bool:
        """An operator's word stands, but VMs on a draining host must not wait for it once it is dead."""
        if host.state is HostState.DRAINING:
            with suppress(UnavailableError):
                slots = (lease.slot for lease in self._engine.scheduler.leases.values() if lease.vms)
                return any(slot and hosts_of(slot.placement) >> host.id & 1 for slot in slots)
        return host.state is HostState.UP

    def _check_the_like(self, is_like: Callable[[Host, _Patient], bool]) -> None:
        """Hosts that share a fault go and return together, or rivals could take part of a promise's hosts."""
        for host_id, patient in self._patients.items():
            if is_like(self._engine.hosts[host_id], patient):
                self._check_in(0, host_id)

    def _judge(self, host_id: int, reason: str) -> None:
        self._verdicts[host_id] = reason
        self._verdict_alarm.wake_in(GATHERING)

    def _pass_verdicts(self) -> None:
        changed = [
            _judged(host, why, self._engine.now())
            for host_id, why in self._verdicts.items()
            if self._is_ours_to_judge(host := self._engine.hosts[host_id]) and host.answers == bool(why)
        ]
        try:
            if changed:
                self._engine.change_hosts(changed)
        except UnavailableError:
            self._verdict_alarm.back_off()
        else:
            self._verdicts.clear()
            self._verdict_alarm.recovered()


def _judged(host: Host, why: str, now: int) -> Host:
    return host._replace(silence=Silence(now, why, given_up=True) if why else None)


def _cancel(patient: _Patient) -> None:
    if patient.timer and patient.timer.active():
        patient.timer.cancel()
