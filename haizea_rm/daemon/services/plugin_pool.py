"""The plugins' workers, as the reactor uses them: a thread waits for each one that is at work."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from twisted.internet.defer import DeferredSemaphore
from twisted.internet.threads import deferToThreadPool
from twisted.python.threadpool import ThreadPool

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.services.refiltering import Refilterer
from haizea_rm.formats.config.file import Config
from haizea_rm.model.advice import Filtered
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.lease import Lease
from haizea_rm.model.request import Request
from haizea_rm.model.settings.plugins import Kind, PluginSettings
from haizea_rm.plugins.catalogue import Catalogue
from haizea_rm.plugins.messages import PluginError
from haizea_rm.plugins.questions import (
    Opinion,
    Proposal,
    Question,
    Refiltered,
    pose,
    pose_again,
    pose_balance,
    pose_filters,
)
from haizea_rm.plugins.worker_client import WorkerClient

log = logging.getLogger(__name__)

MAX_WORKERS = 8
LONGEST_WAIT = 20  # seconds for a free worker; soon after that, a client gives up

T = TypeVar("T")


class PluginPool:
    def __init__(self, engine: Engine, reactor: Any) -> None:
        self.catalogue = Catalogue(PluginSettings(), {}, [])
        self.judge_requests = False
        self._engine = engine
        self._reactor = reactor
        self._threads = ThreadPool(0, MAX_WORKERS, "plugins")
        self._turns = DeferredSemaphore(MAX_WORKERS)
        self._idle: list[WorkerClient] = []  # the warmest last
        self._busy: set[WorkerClient] = set()
        self._closed = False
        self.refilterer = Refilterer(engine, self._ask_again, reactor)

    @property
    def has_filters(self) -> bool:
        return bool(self.catalogue.settings.of(Kind.FILTER))

    @property
    def at_work(self) -> bool:
        return bool(self._busy)

    def configure(self, config: Config, catalogue: Catalogue) -> None:
        """Questions in flight are finished by the old plugins."""
        self.catalogue, self._config = catalogue, config
        self.judge_requests = catalogue.settings.judges_requests
        self._dismiss_idle()
        self.refilterer.plugins_changed(has_filters=self.has_filters)
        for file, cause in catalogue.failures:
            log.error("the plugin file %s failed to load: %s", file, cause)
        if catalogue.settings.uses:
            self._idle.append(self._new_worker())
            try:
                self._idle[-1].warm()
            except PluginError as error:
                log.warning("%s", error)

    async def opinion(self, question: Question) -> Opinion:
        """Raises an UnavailableError if a filter or an admission rule fails."""
        engine = self._engine
        return await self._ask(lambda worker: pose(worker, engine.scheduler, engine.now(), question))

    async def filters(self, request: Request) -> tuple[Filtered, ...]:
        """What they would say if it were booked. Raises an UnavailableError if one fails."""
        engine = self._engine
        return await self._ask(
            lambda worker: pose_filters(worker, engine.scheduler, engine.now(), engine.next_id(), request)
        )

    async def proposal(self) -> Proposal | None:
        engine = self._engine
        return await self._ask(lambda worker: pose_balance(worker, engine.scheduler, engine.now()))

    async def close(self) -> None:
        """Questions in flight are refused."""
        self._closed = True
        self.refilterer.close()
        self._dismiss_idle()
        for worker in self._busy:
            worker.interrupt()
        for _ in range(self._turns.limit):
            await self._turns.acquire()
        if self._threads.started:
            self._threads.stop()

    async def _ask_again(self, lease: Lease) -> Refiltered:
        if not self.has_filters:
            return Refiltered()
        engine = self._engine
        return await self._ask(lambda worker: pose_again(worker, engine.scheduler, engine.now(), lease))

    async def _ask(self, put: Callable[[WorkerClient], Callable[[], T]]) -> T:
        self._require_open()
        await self._turn()
        catalogue = self.catalogue
        worker = self._idle.pop() if self._idle else self._new_worker()
        self._busy.add(worker)
        try:
            self._require_open()
            if not self._threads.started:
                self._threads.start()
            answer: T = await deferToThreadPool(self._reactor, self._threads, put(worker))
            self._require_open()
            return answer
        finally:
            self._busy.remove(worker)
            if catalogue is self.catalogue and not self._closed:
                self._idle.append(worker)
            else:
                worker.close()
            self._turns.release()

    async def _turn(self) -> None:
        turn = self._turns.acquire()
        if not turn.called:
            turn.addTimeout(LONGEST_WAIT, self._reactor, self._overloaded)
        await turn

    def _overloaded(self, result: object, waited: float) -> Any:
        names = ", ".join(use.name for use in self.catalogue.settings.uses)
        raise UnavailableError(f"the plugins ({names}) were busy with other requests for {waited:g} s")

    def _require_open(self) -> None:
        if self._closed:
            raise UnavailableError("the daemon is stopping")

    def _new_worker(self) -> WorkerClient:
        return WorkerClient(self.catalogue, log.warning, self._config.timezone)

    def _dismiss_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()
