"""Waits for an operation's result, whichever form it takes, without holding up the reactor."""

import inspect
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import Cooperator

SLICE = 0.002  # seconds of work, after which timers and other clients get their turn


class Slicer:
    def __init__(self, clock: IReactorTime) -> None:
        self._cooperator = Cooperator(_slice, partial(clock.callLater, 0))  # type: ignore[arg-type]

    async def result(self, outcome: object) -> Any:
        """A value as it is, a coroutine's result, or an iterator's items. In those, None is only a pause."""
        if inspect.iscoroutine(outcome):
            outcome = await outcome
        if not isinstance(outcome, Iterator):
            return outcome
        items: list[object] = []
        await self._cooperator.coiterate(map(items.append, outcome))
        return [item for item in items if item is not None]


def _slice() -> Callable[[], bool]:
    end = time.monotonic() + SLICE
    return lambda: time.monotonic() >= end
