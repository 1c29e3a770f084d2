"""`make crash-test`: silence hosts, step the clock, reload and kill a loaded daemon, at random moments."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.crash.trial import crash_test

SUMMARY = """\
No fault in {0[kills]} kills.
Silences: {0[silences]}, in which {0[answers lost]} answers were lost. \
Steps of the clock: {0[steps undone]} undone, {0[steps that stay]} followed. \
Reloads: {0[reloads]}, {0[half-saved files]} of them of a half-saved file.
Kills during a command: start {0[kills in start]}, suspend {0[kills in suspend]}, \
migrate {0[kills in migrate]}, resume {0[kills in resume]}, stop {0[kills in stop]}.
Acknowledged: {0[create_lease]} bookings, {0[update_lease]} changes, {0[cancel_lease]} cancellations. \
Refused: {0[refused]}.
Changes that a kill left made but unanswered: {0[made but unanswered]}. \
Bookings sent again that got the same id: {0[booking repeated]}.
Commands that the hosts ran: start {0[start]}, suspend {0[suspend]}, migrate {0[migrate]}, \
resume {0[resume]}, stop {0[stop]}.
In {0[runs]} runs the hosts saw {0[seconds run]} s, and {0[seconds billed]} s were billed. \
Disks kept: {0[disks kept]}.
Of {0[leases]} leases, {0[failed]} failed, as they could not start in their few seconds."""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.crash", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="default: 200")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a random one")
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="haizea-crash-")), time.monotonic()
    print(f"Seed {options.seed}. If the test fails, the state and the log stay in {folder}", flush=True)

    def progress(kill):
        if kill % 10 == 0:
            print(f"{kill} kills in {time.monotonic() - began:.0f} s", flush=True)

    try:
        counts = crash_test(folder, options.kills, options.seed, progress)
    except AssertionError as error:
        sys.exit(f"FAILED: {error}")
    print(SUMMARY.format(counts))
    shutil.rmtree(folder)


main()
