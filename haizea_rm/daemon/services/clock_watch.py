"""Logs steps of the system clock, has the leases follow those that stay, and stores the daemon's time."""

import logging
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.task import LoopingCall

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.clock import DRIFT, STEP_WAIT, Clock
from haizea_rm.model.durations import format_duration
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.lease import Lease
from haizea_rm.store.clock import Reading, last_reading, save_reading, write_step

log = logging.getLogger(__name__)

LOOK_EVERY = 2  # seconds
SAVE_EVERY = 300  # seconds, while there are leases; after a reboot, a smaller step back may go unseen


class ClockWatch:
    def __init__(self, clock: Clock, engine: Engine, reactor: Any) -> None:
        self._clock, self._engine = clock, engine
        self._loop = LoopingCall(self._look)
        self._loop.clock = reactor
        self._resumed = False
        self._saved: Reading | None = None
        self._logged = 0.0  # the step that the log last told of
        self._unconfirmed: tuple[int, Reading] | None = None  # a step whose commit may have been made

    def start(self) -> None:
        self._loop.start(LOOK_EVERY)

    def close(self) -> None:
        if self._loop.running:
            self._loop.stop()

    def store_loaded(self, leases: Collection[Lease]) -> None:
        """Before anything is decided, the clock must be the one that these leases were saved by."""
        if not self._resumed:
            self._saved = last_reading(self._engine.store)
            on_hosts = (lease.since for lease in leases if lease.slot and lease.vms)
            self._clock.resume(self._saved, max(on_hosts, default=0))
            self._resumed = True
        elif self._unconfirmed:
            if last_reading(self._engine.store) == self._unconfirmed[1]:
                self._followed(*self._unconfirmed)
            self._unconfirmed = None

    def _look(self) -> None:
        with suppress(UnavailableError):  # the engine reports it, and the next look tries again
            if not self._engine.problem:
                self._keep_up()
        self._log(self._clock.read().step)

    def _keep_up(self) -> None:
        busy = bool(self._engine.scheduler.leases)  # first, as loading them may set the clock
        reading = self._clock.read()
        if reading.step_age >= STEP_WAIT:
            self._follow(reading)
        elif self._is_news(reading, busy):
            save_reading(self._engine.store, reading)
            self._saved = reading

    def _is_news(self, reading: Reading, busy: bool) -> bool:
        saved = self._saved
        if saved is None or saved.boot_id != reading.boot_id:
            return True
        passed = reading.uptime - saved.uptime
        drifted = abs(reading.time - saved.time - passed) > DRIFT / 2
        return drifted or abs(reading.step - saved.step) > DRIFT or (busy and passed >= SAVE_EVERY)

    def _log(self, step: float) -> None:
        if abs(step - self._logged) <= DRIFT:
            return
        self._logged = step
        if step:
            wait = format_duration(STEP_WAIT)
            log.warning(
                "the system clock was set %s; that is ignored unless it stays for %s", _by(step), wait
            )
        else:
            log.info("the system clock is right again")

    def _follow(self, reading: Reading) -> None:
        seconds = round(reading.step)
        after = Reading(reading.time + seconds, reading.boot_id, reading.uptime)
        self._unconfirmed = seconds, after
        with self._engine.store.also_writing(partial(write_step, seconds, after)):
            self._engine.step_clock(seconds)
        self._followed(seconds, after)

    def _followed(self, seconds: int, after: Reading) -> None:
        self._clock.follow(seconds)
        self._saved, self._logged, self._unconfirmed = after, 0, None
        self._engine.wake()
        log.warning("the system clock was set %s and has stayed so: the daemon follows it", _by(seconds))


def follow_unrecorded(clock: Clock) -> None:
    """For a standby, which has no leases to move."""
    if (reading := clock.read()).step_age >= STEP_WAIT:
        clock.follow(round(reading.step))


def _by(step: float) -> str:
    return f"{'forward' if step > 0 else 'back'} by {format_duration(round(abs(step)))}"
