"""Keeps a daemon that may have lost the lead away from the hosts."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.task import deferLater

from haizea_rm.drivers.interface import Driver
from haizea_rm.store.database.transactions import Fence

ASK_EVERY = 0.25  # seconds

_REACHING_HOSTS = {name for name, _ in inspect.getmembers(Driver, inspect.iscoroutinefunction)} - {"close"}


class FencedDriver:
    """Calls wait at the fence, in order. A failure there would be held against a lease or a host."""

    def __init__(self, driver: Driver, fence: Fence | None, clock: Any) -> None:
        self._driver, self._fence, self._clock = driver, fence, clock
        self._line = DeferredLock()
        self._closed = False

    @property
    def driver(self) -> Driver:
        return cast(Driver, self) if self._fence else self._driver

    def __getattr__(self, name: str) -> object:
        member = getattr(self._driver, name)
        return partial(self._call, member) if name in _REACHING_HOSTS else member

    async def close(self) -> None:
        """Calls that still wait are never made."""
        self._closed = True
        await self._driver.close()

    async def _call(self, method: Callable[..., Awaitable[object]], *arguments: object) -> object:
        assert self._fence
        if self._line.locked or self._fence.obstacle():
            async with self._line:
                await self._turn()
        return await method(*arguments)

    async def _turn(self) -> None:
        assert self._fence
        await deferLater(self._clock, 0)  # else each call would release the next from a deeper stack
        while self._fence.obstacle():
            await (Deferred() if self._closed else deferLater(self._clock, ASK_EVERY))
