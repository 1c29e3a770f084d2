"""The site's plugins, on the simulator's clock."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from haizea_rm.model.errors import ConflictError, ForbiddenError, NotFoundError
from haizea_rm.model.messages.events import Event
from haizea_rm.model.request import Request
from haizea_rm.model.settings.plugins import Kind, PluginSettings
from haizea_rm.plugins.catalogue import discover
from haizea_rm.plugins.questions import Question, pose, pose_balance
from haizea_rm.plugins.worker_client import WorkerClient
from haizea_rm.scheduler.view import SchedulerView

log = logging.getLogger(__name__)

EPOCH = int(datetime(2001, 1, 1, tzinfo=UTC).timestamp())  # a Monday: the clock's 0, as plugins see it


class SimulatedPlugins:
    def __init__(self, settings: PluginSettings) -> None:
        catalogue = discover(settings).checked()
        for file, cause in catalogue.failures:
            log.warning("the plugin file %s failed to load: %s", file, cause)
        self._worker = WorkerClient(catalogue, self._warn, UTC, EPOCH)
        self._settings = settings
        self._warned: set[str] = set()
        self.next_balance: int | None = None

    def advised(self, scheduler: SchedulerView, lease_id: int, request: Request, now: int) -> Request:
        """Raises what the daemon would answer, if the plugins refuse it or fail."""
        if not self._settings.judges_requests:
            return request
        opinion = pose(self._worker, scheduler, now, Question(lease_id, request, set()))()
        if opinion.refusal:
            raise ForbiddenError(opinion.refusal)
        return request._replace(advice=opinion.advice)

    def balance(self, scheduler: SchedulerView, now: int, handle: Callable[[Event], None]) -> None:
        """Call it at the end of each instant. After a turn without a move, it waits for the next instant."""
        every = self._settings.balance_every
        if not self._settings.of(Kind.BALANCE):
            return
        if now != self.next_balance:
            self.next_balance = (now // every + 1) * every
            return
        self.next_balance = None
        if proposal := pose_balance(self._worker, scheduler, now)():
            with suppress(ConflictError, NotFoundError):
                handle(proposal.order(scheduler))

    def close(self) -> None:
        self._worker.close()

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("Warning: %s", message)
