"""Runs the scheduler against the clock, the store and the driver: handle, commit, reply, act.

Memory is never left ahead of the disk. After a failed commit, or a fault in the scheduler, the
scheduler is thrown away and built again from the store, as at start-up.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from twisted.internet.interfaces import IReactorTime

from haizea_rm.daemon.alarm import Alarm
from haizea_rm.drivers.enactor import RETRIED, Enactor
from haizea_rm.drivers.interface import Driver
from haizea_rm.model.actions import Action, ActionKind
from haizea_rm.model.errors import HaizeaError, UnavailableError
from haizea_rm.model.events import (
    ActionDone,
    ActionFailed,
    Cancel,
    Event,
    HostsChanged,
    Outcome,
    QueuePass,
    Submit,
    Tick,
    VmEnded,
)
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.scheduler.core import Scheduler
from haizea_rm.store.store import Store, StoreError

log = logging.getLogger(__name__)

LONGEST_SLEEP = 2  # seconds; a step of the system clock is noticed within it
STEPS_PER_TURN = 10  # then clients get their turn


class Engine:
    def __init__(
        self,
        store: Store,
        new_scheduler: Callable[[Sequence[Host], Sequence[Lease]], Scheduler],
        driver: Driver,
        clock: IReactorTime,
        wall: Callable[[], float],
    ) -> None:
        """`clock` only measures waits, and must never step; `wall` tells the time, and may."""
        self.store = store
        self.hosts = {host.id: host for present in (True, False) for host in store.hosts(present=present)}
        self._new_scheduler = new_scheduler
        self._scheduler: Scheduler | None = None
        self._enactor = Enactor(driver, clock, self.hosts, self._take_result)
        self._alarm = Alarm(clock, self._work)
        self._wall = wall

        self._outbox: deque[Action] = deque()  # on disk, and not yet sent
        self._unanswered: set[tuple[int, ActionKind, int]] = set()  # so that a rebuild does not double them
        self._results: list[ActionDone | ActionFailed] = []  # not yet on disk

        self._store_problem = ""
        self._scheduler_problem = ""

    @property
    def problem(self) -> str:
        """What keeps the daemon from working, if anything."""
        return self._store_problem or self._scheduler_problem

    @property
    def scheduler(self) -> Scheduler:
        """For reading. Changes go through `apply`."""
        return self._load()

    def now(self) -> int:
        return int(self._wall())

    def next_id(self) -> int:
        """The id for the next Submit. A refused one uses none."""
        self._load()  # a commit that reported a failure may still have used one
        return self.store.last_id + 1

    def start(self, hosts: Iterable[Host]) -> None:
        """Take up where the store left off, on these hosts. They are matched with the stored ones by name."""
        known = {host.name: host for host in self.hosts.values()}
        new_ids = count(max(self.hosts, default=0) + 1)
        site = {}
        for host in hosts:
            old = known.get(host.name) or host._replace(id=next(new_ids))
            site[old.id] = host._replace(id=old.id, state=old.state)
        if site != self.scheduler.hosts:
            now_present = tuple(sorted(site.values()))
            self._decide([HostsChanged(now_present)], now_present)
            self.hosts.update(site)
        self._alarm.wake_in(0)

    def apply(self, event: Submit | Cancel | VmEnded) -> None:
        """On return the change is on disk; its actions and the queue pass come after the reply."""
        try:
            self._decide([event])
        finally:
            self._plan_wake()

    def _load(self) -> Scheduler:
        if self._scheduler is None:
            hosts, leases = self.store.hosts(present=True), self.store.load()
            try:
                scheduler = self._new_scheduler(hosts, leases)
                unconfirmed = scheduler.unconfirmed_actions()
            except Exception as error:
                raise self._scheduler_failed("the stored leases", error) from error
            self._scheduler = scheduler
            self._post([action for action in unconfirmed if _key(action) not in self._unanswered])
        return self._scheduler

    def _decide(self, events: Sequence[Event], hosts: Iterable[Host] | None = None) -> None:
        self._check_store()
        scheduler, now, total = self.scheduler, self.now(), Outcome()
        for event in events:
            try:
                outcome = scheduler.handle(event, now)
            except Exception as error:
                if isinstance(error, HaizeaError) and isinstance(event, Submit | Cancel | VmEnded):
                    raise
                if isinstance(event, ActionDone | ActionFailed):
                    self._results.remove(event)  # out of the others' way; the rebuild repeats its action
                    self._settle(event)
                raise self._scheduler_failed(type(event).__name__, error) from error
            total.changed.update(outcome.changed)
            total.actions += outcome.actions
            total.decisions += outcome.decisions
        if total.changed or hosts is not None:
            self._commit(total, hosts)
        for lease_id, decision in total.decisions:
            log.info("lease %d: %s", lease_id, decision)
        self._post(total.actions)

    def _commit(self, outcome: Outcome, hosts: Iterable[Host] | None) -> None:
        scheduler, self._scheduler = self._scheduler, None  # ahead of the disk until the write succeeds
        try:
            self.store.save(outcome.changed.values(), hosts)
        except StoreError as error:
            log.error("%s; changes are refused until it can be", error)
            self._store_problem = str(error)
            raise
        except Exception as error:
            raise self._scheduler_failed("a lease that cannot be stored", error) from error
        self._scheduler = scheduler

    def _check_store(self) -> None:
        """While the store is failing, find that out before a decision costs another rebuild."""
        if self._store_problem:
            self.store.probe()
            self._store_problem = ""
            log.info("the store can be written again")

    def _scheduler_failed(self, what: str, error: Exception) -> UnavailableError:
        self._scheduler = None
        self._scheduler_problem = f"the scheduler failed on {what}; the daemon's log has the details"
        log.error("the scheduler failed on %s, and is rebuilt from the store", what, exc_info=error)
        return UnavailableError(self._scheduler_problem)

    def _post(self, actions: list[Action]) -> None:
        self._outbox += actions
        self._unanswered.update(map(_key, actions))

    def _take_result(self, result: ActionDone | ActionFailed) -> None:
        self._results.append(result)
        self._alarm.wake_in(0)

    def _settle(self, result: ActionDone | ActionFailed) -> None:
        if isinstance(result, ActionDone) or result.action.kind not in RETRIED:
            self._unanswered.discard(_key(result.action))

    def _work(self) -> None:
        try:
            if not all(self._step() for _ in range(STEPS_PER_TURN)):
                self._scheduler_problem = ""
                self._alarm.recovered()
        except UnavailableError:
            self._alarm.back_off()
        finally:
            self._plan_wake()

    def _step(self) -> bool:
        """Send what is on disk, then decide on what is waiting, in one commit. False if nothing was."""
        scheduler = self.scheduler
        while self._outbox:
            self._enactor.enact(self._outbox.popleft())
        self._check_store()
        due = [Tick()] if scheduler.next_wake is not None and scheduler.next_wake <= self.now() else []
        results = self._results[:]
        if self._scheduler_problem:  # one at a time, so that the event at fault takes no other with it
            results = [] if due else results[:1]
        events: list[Event] = [*results, *due]
        if not events and not scheduler.wants_pass:
            return False
        self._decide(events or [QueuePass()])
        del self._results[: len(results)]
        for result in results:
            self._settle(result)
        return True

    def _plan_wake(self) -> None:
        scheduler = self._scheduler
        if scheduler is None or self.problem or self._outbox or self._results or scheduler.wants_pass:
            self._alarm.wake_in(0)
        elif scheduler.next_wake is not None:
            self._alarm.wake_in(min(scheduler.next_wake - self._wall(), LONGEST_SLEEP))


def _key(action: Action) -> tuple[int, ActionKind, int]:
    return action.lease_id, action.kind, action.serial
