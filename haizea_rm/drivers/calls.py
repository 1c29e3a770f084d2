"""Calls to a driver, with their retries. Nothing waits for a host that is down."""

import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.task import deferLater

from haizea_rm.drivers.interface import DriverError
from haizea_rm.model.hosts import Host

log = logging.getLogger(__name__)

RETRY_WAITS = (1, 2)  # seconds
RETRY_WINDOW = 30  # seconds; after so long, trying elsewhere is quicker than trying again
LONGEST_CAUSE = 1200  # characters

Call: TypeAlias = Callable[[], Awaitable[object]]
T = TypeVar("T")


class Calls:
    def __init__(self, clock: Any, hosts: Mapping[int, Host]) -> None:
        """`hosts` are all that the site ever had; those that have left it are down."""
        self.hosts = hosts
        self._clock = clock
        self._waits: dict[Deferred[str], Collection[int]] = {}  # with the hosts that each depends on

    def is_down(self, host_id: int) -> bool:
        return self.hosts[host_id].lost

    def abandon_down_hosts(self) -> None:
        """Calls in flight there count as failed from now on, whatever becomes of them."""
        for wait, host_ids in list(self._waits.items()):
            if loss := self._loss(host_ids):
                self._end(loss, wait)

    async def attempt(self, call: Call, host_ids: Collection[int]) -> str:
        """The cause of the failure, or nothing."""
        if loss := self._loss(host_ids):
            return loss
        running = Deferred.fromCoroutine(failure_of(call))
        if running.called:
            return await running
        wait: Deferred[str] = Deferred()
        self._waits[wait] = host_ids
        running.addCallback(self._end, wait)
        return await wait

    async def insist(
        self,
        attempt: Callable[[], Awaitable[str]],
        host_ids: Collection[int],
        wanted: Callable[[], bool] = lambda: True,
    ) -> str:
        """Attempt it a few times. The cause of the last failure, or nothing."""
        latest = self._clock.seconds() + RETRY_WINDOW
        failure = await attempt()
        for seconds in RETRY_WAITS:
            if not failure or not wanted() or self._clock.seconds() >= latest:
                break
            if await self.pause(seconds, host_ids) or not wanted():
                break
            failure = await attempt()
        return failure

    async def pause(self, seconds: float, host_ids: Collection[int]) -> str:
        """Says why, if it was cut short."""
        return await self.attempt(lambda: deferLater(self._clock, seconds), host_ids)

    def _loss(self, host_ids: Collection[int]) -> str:
        return next((f"{self.hosts[each].name} is down" for each in host_ids if self.is_down(each)), "")

    def _end(self, failure: str, wait: Deferred[str]) -> None:
        if self._waits.pop(wait, None) is not None:
            wait.callback(failure)


async def failure_of(call: Call) -> str:
    """Its cause, as one line that is safe in XML and on a terminal; or nothing."""
    try:
        await call()
    except Exception as error:
        if not isinstance(error, DriverError):
            log.exception("a call to the driver failed unexpectedly")
        line = " ".join(str(error).split())[:LONGEST_CAUSE] or type(error).__name__
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
    return ""


def together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> Deferred[list[T]]:
    """For coroutines that raise nothing."""
    return gatherResults([Deferred.fromCoroutine(coroutine) for coroutine in coroutines])
