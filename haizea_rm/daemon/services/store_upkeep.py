"""Looks after a state file between commits: notices that it is gone, and erases what its log still holds."""

from contextlib import suppress

from twisted.internet.interfaces import IReactorTime

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.store.store import StoreError

EVERY = 1  # seconds


class Upkeep:
    def __init__(self, engine: Engine, clock: IReactorTime) -> None:
        self._engine = engine
        self._trouble = ""
        self._alarm = Alarm(clock, self._look)
        self._alarm.wake_in(0)

    def close(self) -> None:
        self._alarm.close()

    def _look(self) -> None:
        self._alarm.wake_in(EVERY)
        store = self._engine.store
        assert store.file
        if (trouble := store.file.look()) != self._trouble:
            self._trouble = trouble
            self._engine.store_changed(trouble)
        if not trouble:
            with suppress(StoreError):  # it is tried again
                store.finish_erasing()
