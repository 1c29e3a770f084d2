"""When each host is surveyed, and who waits for that."""

import logging
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred, gatherResults

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.hosts.expected_vms import ExpectedVms
from haizea_rm.daemon.services.hosts.reconciler import Reconciler
from haizea_rm.drivers.calls import Failure, failure_of
from haizea_rm.model.hosts import Host

log = logging.getLogger(__name__)

EVERY = 60  # seconds between a host's surveys
AFTER_FAILURE = 10
WHILE_PAUSED = 3
FEW_VMS = 8  # a driver asks about so many on a host at once
FIRST_SURVEYS = 3  # seconds after a start for which bookings wait for them


@dataclass(slots=True)
class _Schedule:
    """Of one host."""

    alarm: Alarm
    surveying: bool = False
    again: bool = False  # something happened that the survey in flight may have missed
    waiters: list[Deferred[Failure | None]] = field(default_factory=list)
    failure: Failure | None = None


class Surveys:
    def __init__(self, engine: Engine, reconciler: Reconciler, expected: ExpectedVms, clock: Any) -> None:
        self._engine = engine
        self._reconciler = reconciler
        self._expected = expected
        self._clock = clock
        self._schedules: dict[int, _Schedule] = {}  # by host id
        self._first_surveys: Any = None  # the timer that ends the wait for them
        self._awaiting_first: list[Deferred[None]] = []

    def start(self) -> None:
        hosts = self._engine.scheduler.hosts.values()
        surveys = [self.next_survey(host.id) for host in hosts if host.answers]
        self._first_surveys = self._clock.callLater(FIRST_SURVEYS, self._end_first_surveys)
        # The scheduler hears what the hosts have before the first booking is judged.
        gatherResults(surveys).addCallback(lambda _: self._engine.catch_up()).addCallback(
            lambda _: self._end_first_surveys()
        )

    async def first_surveys(self) -> None:
        """Returns once every host has shown which ids it has seen, or has failed to, but soon in any case."""
        if self._first_surveys is not None:
            self._awaiting_first.append(waiter := Deferred[None]())
            await waiter

    def is_pending(self, host_id: int) -> bool:
        schedule = self._schedule(host_id)
        return schedule.again or schedule.surveying

    def survey_soon(self, host_id: int) -> None:
        schedule = self._schedule(host_id)
        schedule.again = True
        schedule.alarm.wake_in(0)

    def next_survey(self, host_id: int) -> Deferred[Failure | None]:
        """The one in flight, or else a new one."""
        schedule = self._schedule(host_id)
        schedule.waiters.append(waiter := Deferred[Failure | None]())
        if not schedule.surveying:
            schedule.alarm.wake_in(0)
        return waiter

    def close(self) -> None:
        self._end_first_surveys()
        for schedule in self._schedules.values():
            schedule.alarm.close()

    def _end_first_surveys(self) -> None:
        if self._first_surveys is not None and self._first_surveys.active():
            self._first_surveys.cancel()
        self._first_surveys = None
        while self._awaiting_first:
            self._awaiting_first.pop(0).callback(None)

    def _schedule(self, host_id: int) -> _Schedule:
        if host_id not in self._schedules:
            alarm = Alarm(self._clock, lambda: Deferred.fromCoroutine(self._survey(host_id)))
            self._schedules[host_id] = _Schedule(alarm)
        return self._schedules[host_id]

    async def _survey(self, host_id: int) -> None:
        schedule, host = self._schedule(host_id), self._engine.hosts[host_id]
        if schedule.surveying:
            return
        failure: Failure | None = Failure(f"{host.name} is down")
        if not host.lost:
            schedule.surveying, schedule.again = True, False
            failure = await failure_of(partial(self._clear_and_reconcile, host, schedule))
            if failure and failure != schedule.failure:
                log.warning("%s could not be compared with its leases: %s", host.name, failure)
            schedule.surveying, schedule.failure = False, failure
            paused = self._reconciler.has_paused_vm(host_id)
            usual = WHILE_PAUSED if paused else EVERY + host_id % EVERY / 10  # hosts drift apart
            schedule.alarm.wake_in(0 if schedule.again else AFTER_FAILURE if failure else usual)
        if host.removed:
            self._engine.wake()
        _answer(schedule, failure)

    async def _clear_and_reconcile(self, host: Host, schedule: _Schedule) -> None:
        """Asking about each VM can take long, and a promise's start needs only the leftovers gone."""
        if not self._reconciler.is_clear(host.id) and len(self._expected.on(host.id)) > FEW_VMS:
            await self._reconciler.reconcile(host, ask=False)
            _answer(schedule, None)
        await self._reconciler.reconcile(host, ask=True)


def _answer(schedule: _Schedule, failure: Failure | None) -> None:
    waiters, schedule.waiters = schedule.waiters, []
    for waiter in waiters:
        waiter.callback(failure)
