"""A real month replayed, in yardsticks. Both are timed as whole processes.

DATA is a folder with 30days.swf, a month of SDSC Blue Horizon's 144 nodes, and reservations-20.lwf.
YARDSTICK is a textbook EASY scheduler that only counts nodes, run as `python YARDSTICK TRACE NODES easy`.
"""

import os
import sys
from pathlib import Path

import yaml

from tests.bench.measure import Figure, SkippedError, medians_in_turns, process
from tests.support.commands import launcher

ROUNDS = 5
NODES = 144
MONTH = "30days.swf"
REPLAYS = [  # what, workloads, scheduling, target
    ("the month, EASY, no suspension", [MONTH], {"backfilling": "aggressive", "suspension": "none"}, 10),
    ("the month with reservations-20 and suspension", [MONTH, "reservations-20.lwf"], {}, 20),
]


def simulator(folder):
    if not (os.environ.get("DATA") and os.environ.get("YARDSTICK")):
        raise SkippedError("it needs `make bench DATA=folder YARDSTICK=script`")
    data = Path(os.environ["DATA"])
    yardstick = process(sys.executable, os.environ["YARDSTICK"], data / MONTH, str(NODES), "easy")
    config = folder / "site.yaml"
    hosts = [{"name": f"node[001-{NODES}]", "cpu": 1, "memory": 1024}]
    for what, workloads, scheduling, target in REPLAYS:
        config.write_text(yaml.safe_dump({"hosts": hosts, "scheduling": scheduling}))
        paths = [data / name for name in workloads]
        replay = process(*launcher("haizea"), "simulate", *paths, "--config", config, "--out", folder / "out")
        taken, unit = medians_in_turns(ROUNDS, replay, yardstick)
        yield Figure(what, taken / unit, target, "yardsticks", f"{taken:.2f} s against {unit:.3f} s")
