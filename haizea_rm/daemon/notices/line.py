"""Delivers one destination's letters, one at a time and oldest first."""

import logging
from collections.abc import Callable
from threading import Thread
from typing import Any, NamedTuple

from haizea_rm.daemon.alarm import Alarm
from haizea_rm.daemon.notices import mail, webhook
from haizea_rm.daemon.notices.attempts import Setback
from haizea_rm.formats.notice_config import Destination, Email, Webhook
from haizea_rm.store.letters import Letter, Letters
from haizea_rm.store.transactions import StoreError

log = logging.getLogger(__name__)

FIRST_WAIT = 5  # seconds; it doubles after each failure
LONGEST_WAIT = 600
MOST_WAITING = 50_000
TRIM_EVERY = 1000  # letters; counting them all for each would slow the daemon
EVERYONE = ""


class _Pause(NamedTuple):
    length: int
    until: float


class Line:
    def __init__(
        self,
        destination: Destination,
        give_up_after: int,
        letters: Letters,
        reactor: Any,
        now: Callable[[], int],
    ) -> None:
        self._letters = letters
        self._reactor = reactor
        self._now = now
        self._alarm = Alarm(reactor, self._work)
        self._sending = False
        self._finished: tuple[int, Letter] | None = None  # and still in the store
        self._untrimmed = TRIM_EVERY
        self.configure(destination, give_up_after)

    def configure(self, destination: Destination, give_up_after: int) -> None:
        """Tries again at once, as the change may have mended it."""
        self.destination, self._give_up_after = destination, give_up_after
        self._pauses: dict[str, _Pause] = {}  # by recipient, or for EVERYONE
        self._alarm.wake_in(0)

    def expect(self, count: int) -> None:
        """So many letters are about to be stored."""
        self._untrimmed += count
        self._alarm.wake_in(0)

    def close(self) -> None:
        """A letter that is on its way stays in the store, and the next run repeats it."""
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
            self._letters.remove(*self._finished)
            self._finished = None
        if self._untrimmed >= TRIM_EVERY:
            if dropped := self._letters.trim(name, MOST_WAITING):
                log.error("%s: dropped the oldest %d notices, as over %d wait", name, dropped, MOST_WAITING)
            self._untrimmed = 0

    def _send_next(self) -> None:
        clock = self._reactor.seconds()
        paused = {whom: pause.until for whom, pause in self._pauses.items() if pause.until > clock}
        if EVERYONE not in paused and (first := self._letters.first(self.destination.name, paused)):
            # Not the reactor's pool: a stop would wait for its threads, and one server could take them all.
            arguments = self.destination, *first, self._now()
            Thread(target=self._attempt, args=arguments, name="notice", daemon=True).start()
            self._sending = True
        elif paused:
            self._alarm.wake_in(min(paused.values()) - clock)

    def _attempt(self, destination: Destination, place: int, letter: Letter, now: int) -> None:
        """The only method that runs outside the reactor's thread."""
        try:
            if isinstance(destination, Webhook):
                setback = webhook.post(destination, letter, now)
            else:
                assert isinstance(destination, Email)
                setback = mail.send(destination, letter)
        except Exception as error:
            log.exception("%s: sending failed unexpectedly", destination.name)
            setback = Setback(type(error).__name__)
        self._reactor.callFromThread(self._attempted, place, letter, setback)

    def _attempted(self, place: int, letter: Letter, setback: Setback | None) -> None:
        self._sending = False
        self._alarm.wake_in(0)
        what = f'"{letter.subject}"' + (letter.recipient and f" for {letter.recipient}")
        if setback is None:
            log.info("%s: delivered %s", letter.destination, what)
        elif setback.final or self._now() - letter.time >= self._give_up_after:
            log.error("%s: gave up on %s: %s", letter.destination, what, setback.cause)
        else:
            wait = self._pause(setback)
            log.warning("%s: will try %s again in %d s: %s", letter.destination, what, wait, setback.cause)
            return
        self._finished = place, letter
        for whom in EVERYONE, letter.recipient:
            self._pauses.pop(whom, None)

    def _pause(self, setback: Setback) -> int:
        last = self._pauses.get(setback.recipient)
        length = min(max(2 * last.length if last else FIRST_WAIT, setback.wait), LONGEST_WAIT)
        self._pauses[setback.recipient] = _Pause(length, self._reactor.seconds() + length)
        return length
