"""What durable changes cost on a large, busy site, in empty calls."""

import random
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from statistics import median, quantiles

import psutil

from tests.bench.measure import Figure, times_in_turns
from tests.support.daemon import Daemon

HOUR, DAY = 3600, 86400
HOSTS = [{"name": "node[00001-10000]", "cpu": 1, "memory": 1024}]
MIXED_HOSTS = [
    {"name": "small[0001-5000]", "cpu": 8, "memory": "32G"},
    {"name": "large[0001-4000]", "cpu": 32, "memory": "128G"},
    {"name": "gpu[0001-1000]", "cpu": 16, "memory": "256G", "resources": {"gpu": 4}},
]
MIXED_SIZES = [
    {"cpu": 1, "mem": 2048},
    {"cpu": 2, "mem": 4096},
    {"cpu": 4, "mem": 16384},
    {"cpu": 8, "mem": 32768},
    {"cpu": 4, "mem": 32768, "resources": {"gpu": 1}},
]
ROUNDS = 1000


def reservations(days, sizes=({},)):
    """Of 1 to 64 VMs for 1 to 8 hours, starting at random seconds."""
    dice = random.Random(1)
    first = int(time.time()) + HOUR
    while True:
        start = datetime.fromtimestamp(first + dice.randrange(days * DAY), UTC).isoformat()
        shape = {"duration": dice.randint(HOUR, 8 * HOUR), "numnodes": dice.randint(1, 64)}
        yield {"start": start, **shape, **dice.choice(sizes)}


@contextmanager
def site(folder, hosts):
    folder.mkdir()
    daemon = Daemon(folder, {"hosts": hosts})
    try:
        yield daemon
    finally:
        daemon.kill()


def fill(rpc, requests, count):
    """The ids."""
    ids = []
    while batch := list(islice(requests, min(count - len(ids), 500))):
        calls = [{"methodName": "create_lease", "params": [request]} for request in batch]
        ids += [lease_id for [lease_id] in rpc.system.multicall(calls)]
    return ids


def time_booking(rpc, requests):
    """The seconds that each booking took, and the unit."""
    # A spare call absorbs what the daemon does after a booking's reply, which would swell the unit.
    booked, _, empty = times_in_turns(
        ROUNDS, lambda: rpc.create_lease(next(requests)), rpc.test_func, rpc.test_func
    )
    return booked, median(empty)


def in_units(work, seconds, unit, target):
    return Figure(
        work, seconds / unit, target, "test_func", f"{seconds * 1000:.2f} ms against {unit * 1000:.2f} ms"
    )


def booking(folder):
    for held, days, target in (3000, 30, 10), (10_000, 180, 4):
        with site(folder / str(held), HOSTS) as daemon:
            fill(daemon.rpc, requests := reservations(days), held)
            booked, unit = time_booking(daemon.rpc, requests)
        yield in_units(f"durable booking, {held:,} held over {days} days", median(booked), unit, target)
    yield in_units("  99th percentile", quantiles(booked, n=100)[-1], unit, 20)


def crowded(folder):
    with site(folder / "site", HOSTS) as daemon:
        fill(daemon.rpc, requests := reservations(180), 100_000)
        booked, unit = time_booking(daemon.rpc, requests)
        yield in_units("durable booking, 100,000 held", median(booked), unit, 5)
        memory = psutil.Process(daemon.process.pid).memory_info().rss
        daemon.kill()
        began = time.perf_counter()
        daemon.start()
        daemon.rpc.create_lease(next(requests))
        yield Figure("  booking again after kill -9", time.perf_counter() - began, 15, "s", "")
        memory = max(memory, psutil.Process(daemon.process.pid).memory_info().rss)
        yield Figure("  memory", memory / 10**9, 1, "GB", "resident; the more of before and after")


def mixed(folder):
    with site(folder / "site", MIXED_HOSTS) as daemon:
        fill(daemon.rpc, requests := reservations(180, MIXED_SIZES), 10_000)
        booked, unit = time_booking(daemon.rpc, requests)
    yield in_units("mixed VMs on mixed hosts, 10,000 held", median(booked), unit, 10)


def queue(folder):
    dice = random.Random(2)
    batch = (request | {"start": "best_effort"} for request in reservations(1))
    with site(folder / "site", HOSTS) as daemon:
        rpc = daemon.rpc
        waiting = fill(rpc, batch, 10_400)[400:]  # about 310 run

        def cancel():
            rpc.cancel_lease(waiting.pop(dice.randrange(len(waiting))))

        def submit():
            waiting.append(rpc.create_lease(next(batch)))

        times = times_in_turns(ROUNDS, submit, rpc.test_func, cancel, rpc.test_func, rpc.test_func)
    unit = median(times[4])
    for work, calls, following in ("submitting", *times[:2]), ("cancelling", *times[2:4]):
        # The pass comes after the reply, so it is the next call that waits for it.
        whole = median(map(sum, zip(calls, following, strict=True))) - unit
        yield in_units(f"{work} with 10,000 queued, and the pass", whole, unit, 10)
