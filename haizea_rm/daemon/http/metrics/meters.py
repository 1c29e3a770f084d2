"""Counts what happens between scrapes. It runs from the start and on every call, so it loads no library."""

import re
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import TypeAlias

from haizea_rm.daemon.http.xmlrpc.dispatcher import SIGNATURES
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.messages.events import ActionFailed, Report, TransferEnded, VmEnded
from haizea_rm.model.request import LeaseType
from haizea_rm.store.tables.users import User

Answer: TypeAlias = Callable[[User, bytes], Awaitable[bytes]]

_METHOD = re.compile(rb"<methodName>([\w.]+)<")
_HEAD = 512  # bytes of a call, in which its method is named


class Tally:
    """A histogram of seconds."""

    def __init__(self, *bounds: float) -> None:
        self.bounds = [*bounds, float("inf")]
        self.counts = [0] * len(self.bounds)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.total += seconds


class Meters:
    def __init__(self) -> None:
        self.calls: dict[str, Tally] = defaultdict(lambda: Tally(0.001, 0.005, 0.025, 0.1, 0.5, 1, 5))
        self.lateness = Tally(0, 1, 5, 15, 60, 300, 1800)
        self.waits = Tally(1, 10, 60, 600, 3600, 4 * 3600, 86400, 7 * 86400)
        self.failures = Counter(dict.fromkeys([*map(str, ActionKind), "transfer"], 0))
        self.crashes = 0
        self._due: dict[int, int] = {}  # by lease that has yet to start: the time that it is measured from

    def timing(self, answer: Answer) -> Answer:
        async def timed(caller: User, body: bytes) -> bytes:
            began = time.perf_counter()
            response = await answer(caller, body)
            method = match[1].decode() if (match := _METHOD.search(body, 0, _HEAD)) else ""
            self.calls[method if method in SIGNATURES else "unknown"].add(time.perf_counter() - began)
            return response

        return timed

    def count(self, result: Report | VmEnded) -> None:
        match result:
            case ActionFailed(action):
                self.failures[action.kind.value] += 1
            case TransferEnded(failure=failure) if failure:
                self.failures["transfer"] += 1
            case VmEnded(crash=crash) if crash:
                self.crashes += 1

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases:
            request = lease.request
            queued = request.type is LeaseType.BEST_EFFORT
            if lease.started is None and not lease.finished and not request.hosts:
                promised = request.fixed_start or (lease.slot.start if lease.slot else lease.submitted)
                self._due[lease.id] = lease.submitted if queued else promised
            elif (due := self._due.pop(lease.id, None)) is not None and lease.started is not None:
                (self.waits if queued else self.lateness).add(max(lease.started - due, 0))

    def host_changed(self, host: Host, before: Host | None) -> None:
        """Hosts are counted at the scrape."""
