"""What befalls the daemon between kills: silent hosts, steps of the clock and reloads."""

import random
import signal
import time
from collections import Counter
from pathlib import Path

from haizea_rm.daemon.runtime.clock import DRIFT
from haizea_rm.store.clock import last_reading
from haizea_rm.store.database.opening import inspect_state
from haizea_rm.store.store import Store
from tests.crash.clients import DAY, HOUR
from tests.crash.hosts import MEMORY, NAMES, listed, overheads
from tests.support.daemon import Daemon, wait_until

LONGEST_SILENCE = 8  # seconds, which is a few restarts
LONGEST_WRONG_CLOCK = 60  # seconds, after which the next upset puts it right


class ImpatientDaemon(Daemon):
    def start(self):
        self._program[1] = Path(__file__).with_name("impatient.py")
        super().start()

    def set_clock_error(self, seconds):
        """Unlike `step_clock`, it does not wait for the daemon to notice."""
        self.clock_error, draft = seconds, self._clock_path.with_suffix(".new")
        draft.write_text(str(seconds))
        draft.replace(self._clock_path)


class Upsets:
    def __init__(self, daemon, hosts, seed):
        self.counts = Counter()
        self._daemon, self._hosts = daemon, hosts
        self._dice = random.Random(f"{seed} upsets")
        self._followed = 0  # the sum of the steps that stay
        self._wrong_since = None
        self._kinds = []
        self._rates = [MEMORY]

    def cause_one(self):
        """Each kind has its turn before any comes again, so that a short test has them all."""
        if self._wrong_since and (
            self._dice.random() < 0.4 or time.monotonic() > self._wrong_since + LONGEST_WRONG_CLOCK
        ):
            self._put_clock_right()
        self._kinds = self._kinds or self._dice.sample([self._silence, self._step_clock, self._reload], 3)
        self._kinds.pop()()

    def end_all(self):
        self._hosts.silence(NAMES, 0)
        self._put_clock_right()
        self._daemon.configure(hosts=listed(NAMES))
        self._daemon.process.send_signal(signal.SIGHUP)

    def take_rates(self):
        """Those of the overheads that the configuration has had since the last call."""
        rates, self._rates = set(self._rates), self._rates[-1:]
        return rates

    def clock_faults(self, reading):
        """`reading` is the daemon's stored time."""
        if abs(error := _ahead(reading) - self._followed) > 2 * DRIFT:
            yield f"the daemon's time is {error:+.0f} s from what it should be"

    def _silence(self):
        dice = self._dice
        names = NAMES if dice.random() < 0.15 else dice.sample(NAMES, dice.randint(1, 2))
        self._hosts.silence(names, dice.uniform(0.2, LONGEST_SILENCE))
        self.counts["silences"] += 1

    def _step_clock(self):
        """No kill comes before a step forward is stored: it could not be told from time gone by."""
        dice, daemon = self._dice, self._daemon
        if self._wrong_since:
            self._put_clock_right()
        elif dice.random() < 0.3:
            self._followed += dice.choice([-1, 1]) * dice.randint(4, 12)
            daemon.set_clock_error(self._followed)
            self._await_stored(lambda reading: not any(self.clock_faults(reading)) and not reading.step)
            self.counts["steps that stay"] += 1
        else:
            step, self._wrong_since = (
                dice.choice([-30 * DAY, -3 * HOUR, 2 * HOUR, 30 * DAY]),
                time.monotonic(),
            )
            daemon.set_clock_error(self._followed + step)
            if step > 0:
                self._await_stored(
                    lambda reading: abs(_ahead(reading) + reading.step - daemon.clock_error) < HOUR
                )
            self.counts["steps undone"] += 1

    def _put_clock_right(self):
        self._daemon.set_clock_error(self._followed)
        self._wrong_since = None

    def _await_stored(self, condition):
        with inspect_state(self._daemon.folder / "haizea.db") as connection:
            store = Store(connection)
            wait_until(lambda: condition(last_reading(store)), "the daemon to store the clock's step")

    def _reload(self):
        """If the kill comes first, it is as if the file were changed while the daemon was stopped."""
        dice, daemon = self._dice, self._daemon
        luck = dice.random()
        if luck < 0.2:
            text = daemon.config_path.read_text()
            daemon.config_path.write_text(dice.choice(["", text[: text.index("hosts:")] + "hosts:\n"]))
            self.counts["half-saved files"] += 1
        else:
            missing = dice.sample(NAMES, dice.choice([0, 0, 1, 2]))
            hosts = listed([name for name in NAMES if name not in missing])
            self._rates.append(dice.choice([MEMORY // 4, MEMORY, MEMORY]))
            daemon.configure(hosts=hosts, overheads=overheads(self._rates[-1]))
        daemon.process.send_signal(signal.SIGHUP)
        self.counts["reloads"] += 1


def _ahead(reading):
    """Of the true time."""
    return reading.time - reading.uptime - (time.time() - time.clock_gettime(time.CLOCK_BOOTTIME))
