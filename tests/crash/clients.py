"""The load: clients that book, change and cancel, remember the answers, and retry what got none."""

import random
import threading
import time
import xmlrpc.client
from collections import Counter
from datetime import UTC, datetime
from http.client import HTTPException
from itertools import count
from typing import NamedTuple
from xml.parsers.expat import ExpatError

HOUR, DAY = 3600, 86400
CONFLICT = 409
FUTURE_LEASES, PRESENT_LEASES = 8, 5  # of each client, at most
SIZES = ({"cpu": 1, "mem": 2048}, {"cpu": 2, "mem": 1024}, {"cpu": 4, "mem": 2048})


class Terms(NamedTuple):
    """What only its owner can change about a lease. Each change gives it a new name."""

    name: str
    duration: int
    numnodes: int
    start: int | None = None  # of a reservation that lies beyond the test
    cancelled: bool = False

    def fields(self):
        start = {"start": datetime.fromtimestamp(self.start, UTC).isoformat()} if self.start else {}
        return {"name": self.name, "duration": self.duration, "numnodes": self.numnodes, **start}


class Change(NamedTuple):
    """It can be sent any number of times."""

    method: str
    arguments: tuple
    terms: Terms  # once it is made
    lease_id: int | None = None  # unknown for a new booking

    @property
    def is_booked(self):
        """A booking that has been made already."""
        return self.method == "create_lease" and self.lease_id is not None


class Client:
    def __init__(self, name, seed):
        self.name = name
        self.known = {}  # Terms by lease id: acknowledged, or seen in the store after a kill
        self.unanswered = None
        self.counts = Counter()
        self.faults = []
        self.sending = threading.Event()
        self._dice = random.Random(f"{seed} {name}")
        self._numbers = count(1)
        self._bookings = []  # acknowledged, with their ids
        self._future = set()

    def work(self, url):
        """Until the daemon is gone."""
        try:
            with xmlrpc.client.ServerProxy(url, allow_none=True) as rpc:
                self.retry(rpc)
                while True:
                    if change := self._next(rpc):
                        self.send(rpc, change)
                    time.sleep(self._dice.uniform(0, 0.08))
        except (OSError, HTTPException, ExpatError):
            return

    def retry(self, rpc):
        if self.unanswered:
            self.send(rpc, self.unanswered)

    def send(self, rpc, change):
        self.unanswered = change
        self.sending.set()
        try:
            answer = getattr(rpc, change.method)(*change.arguments)
        except xmlrpc.client.Fault as fault:
            self.counts["refused"] += 1
            if fault.faultCode != CONFLICT or change.is_booked:
                self.faults.append(f"{change} got {fault}")
        else:
            self._acknowledged(change, answer)
        self.unanswered = None

    def cancellation(self, lease_id):
        return Change("cancel_lease", (lease_id,), self.known[lease_id]._replace(cancelled=True), lease_id)

    def found_made(self, lease_id):
        """The unanswered change is in the store. It is retried all the same."""
        if self.known.get(lease_id) != self.unanswered.terms:
            self.counts["made but unanswered"] += 1
        self.known[lease_id] = self.unanswered.terms
        self.unanswered = self.unanswered._replace(lease_id=lease_id)

    def _acknowledged(self, change, answer):
        lease_id = change.lease_id or answer
        self.counts["booking repeated" if change.is_booked else change.method] += 1
        if change.is_booked and answer != lease_id:
            self.faults.append(f"lease {lease_id} was booked twice: a retry got lease {answer}")
        if not change.lease_id:
            if lease_id in self.known:
                self.faults.append(f"id {lease_id} was given twice")
            self._bookings.append(change._replace(lease_id=lease_id))
        self.known[lease_id] = change.terms
        if change.terms.start and not change.terms.cancelled:
            self._future.add(lease_id)
        else:
            self._future.discard(lease_id)

    def _next(self, rpc):
        luck = self._dice.random()
        if luck < 0.05 and self._bookings:
            booking = self._dice.choice(self._bookings)
            return booking._replace(terms=self.known[booking.lease_id])
        return self._for_the_present(rpc) if luck < 0.45 else self._for_the_future()

    def _for_the_future(self):
        """Reservations that never begin keep the store busy."""
        dice = self._dice
        start = int(time.time()) + dice.randrange(DAY, 9 * DAY)
        terms = Terms(self._new_name(), dice.randint(HOUR, 8 * HOUR), dice.randint(1, 4), start)
        if len(self._future) <= dice.randrange(FUTURE_LEASES):
            return _booking(terms, dice.choice(SIZES))
        lease_id = dice.choice(sorted(self._future))
        return self.cancellation(lease_id) if dice.random() < 0.4 else _update(lease_id, terms)

    def _for_the_present(self, rpc):
        """Best-effort work fills the hosts, and short promises preempt it."""
        dice = self._dice
        leases = rpc.get_leases({"owner": self.name, "keys": ["id", "type"]})
        present = {
            x["id"]: x["type"] for x in leases if x["id"] in self.known and x["id"] not in self._future
        }
        if len(present) < PRESENT_LEASES and dice.random() < 0.6:
            if list(present.values()).count("BE") < PRESENT_LEASES - 2:
                way = {"start": "best_effort", "on_preempt": dice.choice(["suspend"] * 4 + ["requeue"])}
                seconds, numnodes = dice.randint(6, 30), dice.randint(1, 2)
            else:
                way = {"start": dice.choice(["now", "+2s", "+3s"])}
                seconds, numnodes = dice.randint(1, 3), dice.randint(1, 3)
            more = way | dice.choice(SIZES) | {"keep_disk": dice.random() < 0.3}
            return _booking(Terms(self._new_name(), seconds, numnodes), more)
        if not present or dice.random() < 0.8:
            return None
        lease_id = dice.choice(sorted(present))
        if dice.random() < 0.35:
            return self.cancellation(lease_id)
        terms = self.known[lease_id]
        duration = max(1, terms.duration + dice.randint(-2, 2))
        return _update(lease_id, terms._replace(name=self._new_name(), duration=duration))

    def _new_name(self):
        return f"{self.name}-{next(self._numbers)}"


def _booking(terms, more):
    return Change("create_lease", ({**terms.fields(), "request_id": terms.name, **more},), terms)


def _update(lease_id, terms):
    return Change("update_lease", (lease_id, terms.fields()), terms, lease_id)
