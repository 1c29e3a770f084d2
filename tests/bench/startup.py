"""How long a client command takes, from its start to its last line."""

import sys

from tests.bench.measure import Figure, medians_in_turns, process
from tests.support.commands import launcher
from tests.support.daemon import Daemon

ROUNDS = 15
TARGET = 0.3  # seconds


def startup(folder):
    daemon = Daemon(folder)
    try:
        daemon.rpc.create_lease({"start": "+1h", "duration": "1h"})
        for arguments in (["list"], ["request", "-t", "best_effort", "-d", "1h"]):
            command = process(*launcher("haizea"), *arguments, "-s", daemon.url)
            taken, bare = medians_in_turns(ROUNDS, command, process(sys.executable, "-c", "pass"))
            detail = f"{taken / bare:.1f} times an empty Python process"
            yield Figure(f"haizea {arguments[0]}, as a whole process", taken, TARGET, "seconds", detail)
    finally:
        daemon.kill()
