"""Where jobs wait for something of a host's that only a few can use at once."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

POLL = 0.05  # seconds between looks at something that is awaited
LEAST_ALLOWANCE = 0.5  # seconds of waiting that are given back at a time


class Waiter(Protocol):
    urgent: bool
    over: threading.Event

    def check(self) -> None: ...

    def allow(self, seconds: float) -> None: ...


class JobQueue:
    """Urgent jobs go first, and the others in their order of arrival."""

    def __init__(self, places: int = 1, reserved: int = 0) -> None:
        """Where some places are `reserved` for urgent jobs, waiting does not count against a job's limit."""
        self._places = places
        self._reserved = reserved
        self._holders: list[Waiter] = []
        self._waiting: list[Waiter] = []
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, job: Waiter) -> Iterator[None]:
        with self._changed:
            self._waiting.append(job)
            self._waiting.sort(key=lambda each: not each.urgent)
            try:
                self._wait(job)
            finally:
                self._waiting.remove(job)
                self._changed.notify_all()
            self._holders.append(job)
        try:
            yield
        finally:
            with self._changed:
                self._holders.remove(job)
                self._changed.notify_all()

    def _wait(self, job: Waiter) -> None:
        since = time.monotonic()
        while self._waiting[0] is not job or not self._has_place_for(job):
            self._changed.wait(POLL)
            job.check()
            if (waited := time.monotonic() - since) > LEAST_ALLOWANCE:
                since += waited
                # Holders that have timed out may never leave, and must not keep it waiting for ever.
                if self._reserved and not all(holder.over.is_set() for holder in self._holders):
                    job.allow(waited)

    def _has_place_for(self, job: Waiter) -> bool:
        ordinary = sum(not holder.urgent for holder in self._holders)
        return len(self._holders) < self._places and (job.urgent or ordinary < self._places - self._reserved)
