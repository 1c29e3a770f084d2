"""What keeps the engine from working: a store that fails or is away, or a fault in the scheduler."""

import logging

from haizea_rm.model.causes.cause import Cause, CauseKind
from haizea_rm.model.errors import UnavailableError
from haizea_rm.store.database.transactions import IN_DOUBT, AwayError
from haizea_rm.store.store import Store, StoreError

log = logging.getLogger(__name__)


class Trouble:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.store_problem = ""
        self.store_away = False  # so it may have more, or less, than memory
        self.scheduler_problem = ""
        self.delay_cause = Cause(CauseKind.DAEMON_DOWN)  # until it has caught up with its timers

    def store_failed(self, error: StoreError) -> None:
        if not self.store_problem:
            log.error("%s; changes are refused until it can be", error)
        self.store_problem = str(error).removesuffix(IN_DOUBT)
        self.store_away |= isinstance(error, AwayError)
        self.delay_cause = Cause(CauseKind.STORE_FAILED)

    def check_store(self) -> None:
        """While the store is failing, find that out before a decision costs another rebuild."""
        if self.store_away:
            raise AwayError(self.store_problem)
        if self.store_problem:
            self._store.probe()
            self.store_problem = ""
            log.info("the store can be written again")

    def store_returned(self) -> bool:
        """Whether it was away until now. Raises a StoreError if it still is."""
        if not self.store_away:
            return False
        self._store.probe()
        self.store_away = False
        return True

    def scheduler_failed(self, what: str, error: Exception) -> UnavailableError:
        self.delay_cause = Cause(CauseKind.SCHEDULER_FAILED)
        self.scheduler_problem = f"the scheduler failed on {what}; the daemon's log has the details"
        log.error("the scheduler failed on %s, and is rebuilt from the store", what, exc_info=error)
        return UnavailableError(self.scheduler_problem)

    def caught_up(self) -> None:
        self.scheduler_problem, self.delay_cause = "", Cause(CauseKind.DAEMON_BUSY)
