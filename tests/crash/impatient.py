"""Like `stepped_clock.py`, but the daemon takes a step of under a minute to have stayed for long enough."""

import runpy
from pathlib import Path

from haizea_rm.daemon.runtime.clock import STEP_WAIT, Clock


def read(clock, true_read=Clock.read):
    reading = true_read(clock)
    return reading._replace(step_age=STEP_WAIT) if 0 < abs(reading.step) < 60 else reading


if __name__ == "__main__":
    Clock.read = read
    runpy.run_path(str(Path(__file__).parents[1] / "support/stepped_clock.py"), run_name="__main__")
