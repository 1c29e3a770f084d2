"""Hosts that do nothing but take their time."""

import logging

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import deferLater

from haizea_rm.drivers.interface import DriverError, Guest
from haizea_rm.model.settings import Overheads

log = logging.getLogger(__name__)


class SimulatedDriver:
    def __init__(self, clock: IReactorTime, overheads: Overheads) -> None:
        self._clock = clock
        self._overheads = overheads
        self._pauses: dict[tuple[int, int], Deferred[None]] = {}

    async def start(self, guest: Guest) -> None:
        await self._pretend(guest, "started", self._overheads.boot)

    async def suspend(self, guest: Guest) -> None:
        await self._pretend(guest, "suspended", guest.role.size.mem / self._overheads.suspend_rate)

    async def migrate(self, guest: Guest) -> None:
        await self._pretend(guest, "migrated", guest.role.size.mem / self._overheads.network_rate)

    async def resume(self, guest: Guest) -> None:
        await self._pretend(guest, "resumed", guest.role.size.mem / self._overheads.resume_rate)

    async def stop(self, guest: Guest) -> None:
        if pause := self._pauses.get((guest.lease_id, guest.vm_id)):
            pause.cancel()
        if self._overheads.shutdown:
            await deferLater(self._clock, self._overheads.shutdown)
        log.info("%s stopped", guest)

    async def _pretend(self, guest: Guest, done: str, seconds: float) -> None:
        key = guest.lease_id, guest.vm_id
        if seconds:
            self._pauses[key] = deferLater(self._clock, seconds)
            try:
                await self._pauses[key]
            except CancelledError:
                raise DriverError("it was stopped meanwhile") from None
            finally:
                del self._pauses[key]
        log.info("%s %s", guest, done)
