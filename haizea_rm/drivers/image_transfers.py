"""Carries out the scheduler's transfers and evictions of images."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

from twisted.internet.defer import Deferred, DeferredLock

from haizea_rm.drivers.calls import Calls
from haizea_rm.drivers.interface import Driver
from haizea_rm.model.hosts import host_ids
from haizea_rm.model.messages.actions import Eviction, Transfer
from haizea_rm.model.messages.events import TransferEnded

log = logging.getLogger(__name__)


class ImageTransfers:
    def __init__(self, driver: Driver, calls: Calls, report: Callable[[TransferEnded], None]) -> None:
        self.changes: Counter[int] = Counter()  # by host id; a look at a cache is stale once this has grown
        self._driver = driver
        self._calls = calls
        self._report = report
        self._in_flight: set[Transfer] = set()
        self._evictions: dict[int, DeferredLock] = defaultdict(DeferredLock)  # by host id

    def evict(self, eviction: Eviction) -> None:
        for host_id in host_ids(eviction.hosts):
            Deferred.fromCoroutine(self._evict(eviction.image, host_id))

    def transfer(self, transfer: Transfer) -> None:
        if transfer not in self._in_flight:  # a rebuilt scheduler asks again
            self._in_flight.add(transfer)
            Deferred.fromCoroutine(self._transfer(transfer))

    async def _evict(self, image: str, host_id: int) -> None:
        host = self._calls.hosts[host_id]
        self.changes[host_id] += 1
        async with self._evictions[host_id]:
            call = partial(self._driver.evict, image, host)
            failure = await self._calls.attempt(call, [host_id], patient=False)
        self.changes[host_id] += 1
        if failure:
            log.warning("%s stays in the cache of %s: %s", image, host.name, failure)

    async def _transfer(self, transfer: Transfer) -> None:
        ids = host_ids(transfer.hosts)
        for host_id in self._evictions.keys() & ids:
            await self._evictions[host_id].run(lambda: None)  # they make room for it
        hosts = [self._calls.hosts[host_id] for host_id in ids]
        call = partial(self._driver.transfer, transfer.image, transfer.size, hosts)
        if failure := await self._calls.insist(partial(self._calls.attempt, call, ids, patient=False), ids):
            log.warning("%s was not transferred: %s", transfer.image, failure)
        self._in_flight.remove(transfer)
        self.changes.update(ids)
        self._report(TransferEnded(transfer, *failure[:2]) if failure else TransferEnded(transfer))
