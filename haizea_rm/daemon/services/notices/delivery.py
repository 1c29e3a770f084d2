"""Delivers one destination's notices, one at a time and oldest first."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from twisted.internet.defer import Deferred

from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.notices.attempts import Setback
from haizea_rm.formats.config.notices import Destination, Email, Webhook
from haizea_rm.store.database.transactions import StoreError
from haizea_rm.store.tables.pending_notices import PendingNotice, PendingNotices

log = logging.getLogger(__name__)

FIRST_WAIT = 5  # seconds; it doubles after each failure
LONGEST_WAIT = 600
MOST_WAITING = 50_000
TRIM_EVERY = 1000  # notices; counting them all for each would slow the daemon
EVERYONE = ""


class _Pause(NamedTuple):
    length: int
    until: float


class _Sender(Protocol):
    async def send(self, pending: PendingNotice, now: int) -> Setback | None: ...


def sender_for(destination: Destination, reactor: Any) -> _Sender:
    """A daemon without destinations does not spend its start on importing the clients."""
    if isinstance(destination, Webhook):
        from haizea_rm.daemon.services.notices.webhook import WebhookSender

        return WebhookSender(destination, reactor)
    from haizea_rm.daemon.services.notices.mail import MailSender

    assert isinstance(destination, Email)
    return MailSender(destination, reactor)


class DeliveryQueue:
    def __init__(
        self,
        destination: Destination,
        give_up_after: int,
        pending_notices: PendingNotices,
        reactor: Any,
        now: Callable[[], int],
    ) -> None:
        self._pending_notices = pending_notices
        self._reactor = reactor
        self._now = now
        self._alarm = Alarm(reactor, self._work)
        self._sending = self._closed = False
        self._finished: tuple[int, PendingNotice] | None = None  # and still in the store
        self._untrimmed = TRIM_EVERY
        self.configure(destination, give_up_after)

    def configure(self, destination: Destination, give_up_after: int) -> None:
        """Tries again at once, as the change may have mended it."""
        self.destination, self._give_up_after = destination, give_up_after
        self._sender = sender_for(destination, self._reactor)
        self._pauses: dict[str, _Pause] = {}  # by recipient, or for EVERYONE
        self._alarm.wake_in(0)

    def expect(self, count: int) -> None:
        """So many notices are about to be stored."""
        self._untrimmed += count
        self._alarm.wake_in(0)

    def close(self) -> None:
        """A notice that is on its way stays in the store, and the next run repeats it."""
        self._closed = True
        self._alarm.close()

    def _work(self) -> None:
        try:
            self._tidy()
            if not self._sending:
                self._send_next()
        except StoreError:
            self._alarm.back_off()
        else:
            self._alarm.recovered()

    def _tidy(self) -> None:
        name = self.destination.name
        if self._finished:
            self._pending_notices.remove(*self._finished)
            self._finished = None
        if self._untrimmed >= TRIM_EVERY:
            if dropped := self._pending_notices.trim(name, MOST_WAITING):
                log.error("%s: dropped the oldest %d notices, as over %d wait", name, dropped, MOST_WAITING)
            self._untrimmed = 0

    def _send_next(self) -> None:
        clock = self._reactor.seconds()
        paused = {whom: pause.until for whom, pause in self._pauses.items() if pause.until > clock}
        if EVERYONE not in paused and (first := self._pending_notices.first(self.destination.name, paused)):
            self._sending = True
            Deferred.fromCoroutine(self._attempt(*first))
        elif paused:
            self._alarm.wake_in(min(paused.values()) - clock)

    async def _attempt(self, place: int, pending: PendingNotice) -> None:
        try:
            setback = await self._sender.send(pending, self._now())
        except Exception as error:
            log.exception("%s: sending failed unexpectedly", pending.destination)
            setback = Setback(type(error).__name__)
        if not self._closed:
            self._attempted(place, pending, setback)

    def _attempted(self, place: int, pending: PendingNotice, setback: Setback | None) -> None:
        self._sending = False
        self._alarm.wake_in(0)
        what = f'"{pending.subject}"' + (pending.recipient and f" for {pending.recipient}")
        if setback is None:
            log.info("%s: delivered %s", pending.destination, what)
        elif setback.final or self._now() - pending.time >= self._give_up_after:
            log.error("%s: gave up on %s: %s", pending.destination, what, setback.cause)
        else:
            wait = self._pause(setback)
            log.warning("%s: will try %s again in %d s: %s", pending.destination, what, wait, setback.cause)
            return
        self._finished = place, pending
        for whom in EVERYONE, pending.recipient:
            self._pauses.pop(whom, None)

    def _pause(self, setback: Setback) -> int:
        last = self._pauses.get(setback.recipient)
        length = min(max(2 * last.length if last else FIRST_WAIT, setback.wait), LONGEST_WAIT)
        self._pauses[setback.recipient] = _Pause(length, self._reactor.seconds() + length)
        return length
