"""A week's page on 10,000 hosts with 10,000 reservations, and what open pages cost those who book."""

import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import islice
from statistics import mean, median

from tests.bench.booking import HOSTS, reservations
from tests.bench.measure import Figure
from tests.support.daemon import Daemon

HELD, DAYS = 10_000, 7  # all of them in the week that is shown
OPEN_PAGES = 20
POLL = 2  # seconds, as in live.js
TURNS, TURN = 3, 6  # of booking with pages and without; seconds each


def fill_large_site(rpc):
    requests = (request | {"name": f"run {n}"} for n, request in enumerate(reservations(DAYS - 1)))
    for _ in range(HELD // 500):
        calls = [
            {"methodName": "create_lease", "params": [request | {"numnodes": request["numnodes"] // 4 + 1}]}
            for request in islice(requests, 500)
        ]
        assert all(isinstance(answer, list) for answer in rpc.system.multicall(calls))


def calendar(folder):
    daemon = Daemon(folder, {"hosts": HOSTS})
    try:
        fill_large_site(daemon.rpc)
        address = daemon.config["listen"]
        later = ({**request, "start": f"+{200 + n % 5000}h"} for n, request in enumerate(reservations(1)))

        def book():
            began = time.perf_counter()
            lease_id = daemon.rpc.create_lease(next(later))
            taken = time.perf_counter() - began
            daemon.rpc.cancel_lease(lease_id)  # so that the site stays as it is
            return taken

        times = []
        for _ in range(5):
            book()  # so that no page comes from the cache
            began = time.perf_counter()
            size = len(_get(address, "/"))
            times.append(time.perf_counter() - began)
        alone, watched, refreshes = [], [], []
        for _ in range(TURNS):
            alone += _repeated(book)
            with _open_pages(address, refreshes):
                watched += _repeated(book)
    finally:
        daemon.kill()
    yield Figure("week's page, 10,000 hosts, 10,000 held: size", size / 1e6, 1, "MB", f"{size:,} bytes")
    yield Figure("the same: time, not cached", median(times), 1, "s", f"the first took {times[0]:.2f} s")
    detail = f"means {mean(watched) * 1000:.2f} and {mean(alone) * 1000:.2f} ms"
    detail += (
        f", slowest {max(watched) * 1000:.0f} and {max(alone) * 1000:.0f} ms; {len(refreshes)} refreshes"
    )
    yield Figure(
        f"booking with {OPEN_PAGES} pages open", mean(watched) / mean(alone), 1.25, "with none", detail
    )


def _repeated(work):
    end, results = time.monotonic() + TURN, []
    while time.monotonic() < end:
        results.append(work())
    return results


def _get(address, path, headers=None):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        assert response.status == 200
        return response.read()


@contextmanager
def _open_pages(address, refreshes):
    """Each does what live.js does."""
    closed = threading.Event()

    def watch(delay):
        seen = _get(address, "/changes")
        while not closed.wait(delay):
            delay = POLL
            if (version := _get(address, "/changes")) != seen:
                _get(address, "/", {"Haizea-Refresh": "1"})
                refreshes.append(seen := version)

    pages = [threading.Thread(target=watch, args=[POLL * n / OPEN_PAGES]) for n in range(OPEN_PAGES)]
    for page in pages:
        page.start()
    try:
        yield
    finally:
        closed.set()
        for page in pages:
            page.join()
