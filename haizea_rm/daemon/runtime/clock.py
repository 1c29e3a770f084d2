"""The daemon's time: the system clock's, but for steps, which it ignores until it is told to follow them."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self
from uuid import uuid4

from haizea_rm.store.clock import Reading

DRIFT = 1  # seconds; a difference up to this is no step, and is followed at once
STEP_WAIT = 600  # seconds that a step must stay


class _Step(NamedTuple):
    seconds: float  # negative if the system clock was set back
    since: float  # the machine's uptime when it was noticed


class Clock:
    def __init__(self, system: Callable[[], float], uptime: Callable[[], float], boot_id: str) -> None:
        """`uptime` never steps, and compares with that of any process which has the same `boot_id`."""
        self._system, self._uptime, self._boot_id = system, uptime, boot_id
        self._offset = system() - uptime()  # from uptime to the daemon's time
        self._latest = 0.0  # that it has told
        self._lower_bound = False  # an unknown time has passed that `_offset` does not count
        self._step: _Step | None = None  # the one that it ignores, as of the last reading

    @classmethod
    def of_this_machine(cls) -> Self:
        if sys.platform != "linux":
            return cls(time.time, time.monotonic, uuid4().hex)  # each start is then like a reboot
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        # Unlike the monotonic clock, this one counts the time for which the machine was suspended.
        return cls(time.time, lambda: time.clock_gettime(time.CLOCK_BOOTTIME), boot_id)

    def now(self) -> float:
        """It goes back only in `follow` and `resume`."""
        self._latest = max(self._latest, self.read().time)
        return self._latest

    __call__ = now

    def read(self) -> Reading:
        system, uptime = self._system(), self._uptime()
        ahead = system - uptime - self._offset
        if abs(ahead) <= DRIFT or (self._lower_bound and ahead > 0):
            self._offset, self._lower_bound, self._step = system - uptime, False, None
            return Reading(system, self._boot_id, uptime)
        if self._step is None or abs(ahead - self._step.seconds) > DRIFT:
            self._step = _Step(ahead, uptime)
        age = uptime - self._step.since
        return Reading(uptime + self._offset, self._boot_id, uptime, ahead, age, self._lower_bound)

    def follow(self, seconds: int) -> None:
        self._offset += seconds
        self._latest += seconds
        self._lower_bound, self._step = False, None

    def resume(self, last: Reading | None, not_before: float) -> None:
        """Go on from an earlier daemon's last reading, and from the latest time in its leases."""
        present = self.read()
        if last and last.boot_id == present.boot_id and last.uptime <= present.uptime:
            offset = last.time - last.uptime
            # A clock that went ahead unseen counts as time gone by, as it does after a reboot.
            if last.step > 0 or offset > self._offset:
                self._offset, self._latest, self._lower_bound = offset, 0, last.lower_bound
                self._step = _Step(last.step, last.uptime - last.step_age) if last.step else None
        else:
            not_before = max(not_before, last.time if last else 0)
        if not_before > present.uptime + self._offset + DRIFT:
            self._offset, self._lower_bound = not_before - present.uptime, True
        self._latest = max(self._latest, not_before)
