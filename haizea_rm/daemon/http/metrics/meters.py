"""Counts what happens between scrapes."""

import re
import time
from collections.abc import Awaitable, Callable, Collection
from functools import cache, partial
from typing import TypeAlias

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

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


disable_created_metrics()  # type: ignore[no-untyped-call]  # or each series would get a `_created` twin


class Meters:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        histogram = partial(Histogram, namespace="haizea", registry=registry)
        counter = partial(Counter, namespace="haizea", registry=registry)
        self._lateness = histogram(
            "start_lateness_seconds", "How late promises started.", buckets=(0, 1, 5, 15, 60, 300, 1800)
        )
        self._waits = histogram(
            "queue_wait_seconds",
            "From booking to first start, best effort.",
            buckets=(1, 10, 60, 600, 3600, 4 * 3600, 86400, 7 * 86400),
        )
        calls = histogram(
            "call_duration_seconds",
            "Time to answer an XML-RPC call.",
            ["method"],
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 1, 5),
        )
        self._calls_of = cache(calls.labels)
        self._failures = counter("driver_failures", "Actions that failed.", ["action"])
        for action in *ActionKind, "transfer":
            self._failures.labels(action)  # so that it reads 0 before its first failure
        self._crashes = counter("vm_crashes", "VMs that crashed or vanished.")
        self._due: dict[int, int] = {}  # by lease that has yet to start: the time that it is measured from

    def timing(self, answer: Answer) -> Answer:
        async def timed(caller: User, body: bytes) -> bytes:
            began = time.perf_counter()
            response = await answer(caller, body)
            method = match[1].decode() if (match := _METHOD.search(body, 0, _HEAD)) else ""
            self._calls_of(method if method in SIGNATURES else "unknown").observe(time.perf_counter() - began)
            return response

        return timed

    def count(self, result: Report | VmEnded) -> None:
        match result:
            case ActionFailed(action):
                self._failures.labels(action.kind).inc()
            case TransferEnded(failure=failure) if failure:
                self._failures.labels("transfer").inc()
            case VmEnded(crash=crash) if crash:
                self._crashes.inc()

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases:
            request = lease.request
            queued = request.type is LeaseType.BEST_EFFORT
            if lease.started is None and not lease.finished and not request.hosts:
                promised = request.fixed_start or (lease.slot.start if lease.slot else lease.submitted)
                self._due[lease.id] = lease.submitted if queued else promised
            elif (due := self._due.pop(lease.id, None)) is not None and lease.started is not None:
                (self._waits if queued else self._lateness).observe(max(lease.started - due, 0))

    def host_changed(self, host: Host, before: Host | None) -> None:
        """Hosts are counted at the scrape."""
