"""One timer for many wake-ups."""

from collections.abc import Callable
from typing import Any

from twisted.internet.interfaces import IReactorTime

FIRST_RETRY = 0.25  # seconds; the wait doubles after each failure
LONGEST_RETRY = 4


class Alarm:
    def __init__(self, clock: IReactorTime, work: Callable[[], object]) -> None:
        self._clock: Any = clock  # mypy cannot read the methods of a zope interface
        self._work = work
        self._timer: Any = None
        self._retry_delay: float = FIRST_RETRY
        self._not_before = 0.0
        self._closed = False

    def wake_in(self, seconds: float) -> None:
        """Wake-ups merge: the earliest one stands. Replies that are ready go out first."""
        now = self._clock.seconds()
        seconds = max(seconds, self._not_before - now, 0)
        if self._timer is None or not self._timer.active() or self._timer.getTime() > now + seconds:
            self._set(seconds)

    def back_off(self) -> None:
        """The work failed: try again later, and no sooner whatever else asks."""
        self._not_before = self._clock.seconds() + self._retry_delay
        self._set(self._retry_delay)
        self._retry_delay = min(2 * self._retry_delay, LONGEST_RETRY)

    def recovered(self) -> None:
        self._retry_delay = FIRST_RETRY

    def close(self) -> None:
        """It never rings again."""
        self._closed = True
        self._cancel()

    def _cancel(self) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()

    def _set(self, seconds: float) -> None:
        self._cancel()
        if not self._closed:
            self._timer = self._clock.callLater(seconds, self._ring)

    def _ring(self) -> None:
        # The reactor runs due timers before it writes to sockets, so let it go round once more.
        self._timer = self._clock.callLater(0, self._work)
