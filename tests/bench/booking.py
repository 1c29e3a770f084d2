"""What a durable booking costs on a large, busy site, in empty calls."""

import random
import time
from datetime import UTC, datetime

from tests.bench.measure import Figure, medians_in_turns
from tests.support.daemon import Daemon

HOUR, DAY = 3600, 86400
HOSTS = [{"name": "node[00001-10000]", "cpu": 1, "memory": 1024}]
ROUNDS = 500
LOADS = [  # reservations held, the days over which they start, target
    (3000, 30, 10),
]


def reservations(days):
    """Of 1 to 64 hosts for 1 to 8 hours, starting at random seconds."""
    dice = random.Random(1)
    first = int(time.time()) + HOUR
    while True:
        start = datetime.fromtimestamp(first + dice.randrange(days * DAY), UTC).isoformat()
        yield {"start": start, "duration": dice.randint(HOUR, 8 * HOUR), "numnodes": dice.randint(1, 64)}


def booking(folder):
    for held, days, target in LOADS:
        (folder / str(held)).mkdir()
        daemon = Daemon(folder / str(held), {"hosts": HOSTS})
        try:
            book, empty = _time_booking(daemon.rpc, held, reservations(days))
        finally:
            daemon.kill()
        detail = f"{book * 1000:.2f} ms against {empty * 1000:.2f} ms"
        yield Figure(
            f"durable booking, 10,000 hosts, {held:,} held", book / empty, target, "test_func", detail
        )


def _time_booking(rpc, held, requests):
    def book():
        rpc.create_lease(next(requests))

    for _ in range(held):
        book()
    # A spare call absorbs what the daemon does after a booking's reply, which would swell the unit.
    booked, _, empty = medians_in_turns(ROUNDS, book, rpc.test_func, rpc.test_func)
    return booked, empty
