"""How long a site is without a leader: from the signal until a client with both URLs has a booking."""

import time
from contextlib import closing, nullcontext

from haizea_rm.client.rpc import Client
from tests.bench.booking import HOSTS, fill, reservations
from tests.bench.measure import Figure, SkippedError
from tests.support.daemon import Daemon
from tests.support.postgresql import Server, find_programs

HELD = 10_000


def takeover(folder):
    if not find_programs():
        raise SkippedError("PostgreSQL is not installed: run tests/postgresql/install")
    with closing(Server()) as server:
        config, daemons = {"state": server.new_database(), "hosts": HOSTS}, []
        try:
            for name in "ab":
                (folder / name).mkdir()
                daemons.append(Daemon(folder / name, config))
            first, second = daemons
            client = Client(f"{first.url},{second.url}")
            fill(first.rpc, requests := reservations(180), HELD)
            for how, leader in ("frozen", first), ("killed", second):
                client.test_func()
                began = time.perf_counter()
                with leader.frozen() if how == "frozen" else nullcontext(leader.kill()):
                    client.create_lease(**next(requests))
                    seconds = time.perf_counter() - began
                yield Figure(f"takeover from a {how} leader", seconds, 10, "s", f"{HELD:,} held")
        finally:
            for daemon in daemons:
                daemon.kill()
