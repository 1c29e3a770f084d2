"""Runs the scheduler against the clock, the store and the driver: handle, commit, reply, act.

Memory is never left ahead of the disk. After a failed commit, or a fault in the scheduler, the
scheduler is thrown away and built again from the store, as at start-up. While a database
server is away it is built from the last confirmed commit, for reading only, and again on its return.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol, TypeAlias

from twisted.internet.interfaces import IReactorTime

from haizea_rm.daemon.engine.host_ids import identified, removed
from haizea_rm.daemon.engine.outbox import Outbox
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.runtime.memory import long_lived
from haizea_rm.drivers.interface import Driver
from haizea_rm.model.errors import HaizeaError, UnavailableError
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.actions import Action
from haizea_rm.model.messages.events import (
    ClockStepped,
    Event,
    HostsChanged,
    LentCapacity,
    Order,
    Outcome,
    QueuePass,
    Replan,
    Report,
    RoomFound,
    Sighting,
    Tick,
    VmEnded,
)
from haizea_rm.model.messages.notices import Notice
from haizea_rm.scheduler.core import Scheduler
from haizea_rm.store.database.transactions import IN_DOUBT, AwayError
from haizea_rm.store.store import Store, StoreError
from haizea_rm.store.tables.pending_notices import PendingNotice

log = logging.getLogger(__name__)

LONGEST_SLEEP = 2  # seconds; the timers' clock stands still while the machine is suspended
STEPS_PER_TURN = 10  # then clients get their turn

NewScheduler: TypeAlias = Callable[[Sequence[Host], Sequence[Lease]], Scheduler]


class Observer(Protocol):
    """Told of changes once they are on disk, and before they are acted on. It must not call back in."""

    def leases_changed(self, leases: Collection[Lease]) -> None: ...

    def host_changed(self, host: Host, before: Host | None) -> None: ...


class Engine:
    def __init__(
        self,
        store: Store,
        new_scheduler: NewScheduler,
        driver: Driver,
        clock: IReactorTime,
        wall: Callable[[], float],
    ) -> None:
        """`clock` only measures waits. `wall` tells the time, and goes back only after `step_clock`."""
        self.store = store
        self.wall = wall
        self.observers: list[Observer] = []
        self.pending_notices_for: Callable[[Notice, Lease, int], list[PendingNotice]] = lambda *_: []
        self.on_built: Callable[[], None] = lambda: None  # called once a new scheduler has caught up
        self.on_loaded: Callable[[Collection[Lease]], None] = lambda _: None  # before they are decided on
        self.may_go: Callable[[Host], bool] = lambda _: True  # of a removed host whose leases have left
        # Asked before each step, so before any queue pass.
        self.new_lent_capacity: Callable[[], list[LentCapacity]] = list
        # All that the site ever had.
        self.hosts = {host.id: host for host in store.hosts(present=True)}
        self.hosts.update({host.id: removed(host) for host in store.hosts(present=False)})
        self.outbox = Outbox(driver, clock, self.hosts, self.report)
        self._new_scheduler = new_scheduler
        self._scheduler: Scheduler | None = None
        self._site: list[Host] | None = None  # the present hosts, once the store has been loaded
        self._just_built = False
        self._alarm = Alarm(clock, self._work)
        self._results: list[Report | VmEnded] = []  # not yet on disk
        self._store_problem = ""
        self._store_away = False  # so it may have more, or less, than memory
        self._scheduler_problem = ""
        self._delay_cause = "the daemon was not running"  # until it has caught up with its timers
        self._unseen: dict[int, int] = {}  # as in the scheduler, which does not store it
        self._rooms: dict[int, RoomFound] = {}  # likewise
        self._hosts_may_go = True

    @property
    def problem(self) -> str:
        """What keeps the daemon from working, if anything."""
        return self._store_problem or self._scheduler_problem

    @property
    def scheduler(self) -> Scheduler:
        """For reading. Changes go through `apply`."""
        return self._load()

    def now(self) -> int:
        return int(self.wall())

    def next_id(self) -> int:
        """The id for the next Submit. A refused one uses none."""
        self._load()  # a commit that reported a failure may still have used one
        return self.store.last_id + 1

    def skip_ids(self, highest: int) -> None:
        """No lease gets this id, or a lower one, from now on."""
        if highest >= self.next_id():
            self._check_store()
            try:
                self.store.skip_ids(highest)
            except StoreError as error:
                self._store_failed(error)
                self._alarm.wake_in(0)
                raise

    def configure(
        self, hosts: Iterable[Host], new_scheduler: NewScheduler | None = None, *, starting: bool = False
    ) -> None:
        """Work on these hosts from now on. They are matched with the stored ones by name."""
        earlier = self._new_scheduler
        if new_scheduler:
            self._new_scheduler, self._scheduler = new_scheduler, None
        try:
            scheduler = self.scheduler
            site = identified(hosts, self.hosts, scheduler, self.now() if starting else None)
            former = tuple([host for host in self.hosts.values() if host.id not in site])
            self._set_hosts(site, then=[Replan(former)])
        except HaizeaError:
            self._new_scheduler, self._scheduler = earlier, None
            raise
        finally:
            self._alarm.wake_in(0)

    def change_hosts(self, changed: Iterable[Host], by: str = "") -> Outcome:
        """Like `apply`, for new states of some of the site's hosts."""
        try:
            return self._set_hosts({**self.scheduler.hosts, **{host.id: host for host in changed}}, by)
        finally:
            self._plan_wake()

    def apply(self, *events: Order, now: int | None = None, by: str = "") -> None:
        """On return all of it is on disk, or none; its actions and the queue pass come after the reply."""
        try:
            self._decide(events, self.now() if now is None else now, by=by)
        finally:
            self._plan_wake()

    def lend(self, *lent_capacity: LentCapacity) -> None:
        """Like `apply`."""
        try:
            self._decide(lent_capacity, self.now())
        finally:
            self._plan_wake()

    def step_clock(self, seconds: int) -> None:
        """Like `apply`. The caller steps `wall` afterwards."""
        hosts = [_aged(host, seconds) for host in self.scheduler.hosts.values()]
        try:
            self._decide([ClockStepped(seconds), HostsChanged(tuple(hosts))], self.now() + seconds, hosts)
        finally:
            self._alarm.wake_in(0)
        self._unseen = {host_id: since + seconds for host_id, since in self._unseen.items()}
        self._note_hosts(hosts)

    def wake(self) -> None:
        """There is new lent capacity to ask for, or a removed host may go."""
        self._hosts_may_go = True
        self._alarm.wake_in(0)

    def catch_up(self) -> None:
        """Decide now on what has been reported."""
        self._work()

    def store_changed(self, trouble: str) -> None:
        """The database server has gone away, for this cause, or is back."""
        if trouble:
            self._store_failed(AwayError(f"the store cannot be reached: {trouble}"))
        self._work()

    def report(self, news: Report | VmEnded) -> None:
        """What the driver says is kept until it is on disk."""
        if isinstance(news, Sighting):
            news.apply_to(self._unseen)
        elif isinstance(news, RoomFound):
            if news == self._rooms.get(news.host_id, RoomFound(news.host_id)):
                return
            self._rooms[news.host_id] = news
        self._results.append(news)
        self._alarm.wake_in(0)

    def close(self) -> None:
        """What is in flight stays unconfirmed, and the next run repeats it."""
        self._alarm.close()

    def _set_hosts(self, site: dict[int, Host], by: str = "", then: Sequence[Event] = ()) -> Outcome:
        if site == self.scheduler.hosts:
            return self._decide(then, self.now()) if then else Outcome()
        hosts = tuple(sorted(site.values()))
        outcome = self._decide([HostsChanged(hosts), *then], self.now(), hosts, by)
        self._note_hosts(hosts, by)
        return outcome

    def _note_hosts(self, present: Iterable[Host], by: str = "") -> None:
        self._site = list(present)
        site = {host.id: host for host in self._site}
        site |= {host.id: removed(host) for host in self.hosts.values() if host.id not in site}
        for host in site.values():
            if host != (before := self.hosts.get(host.id)):
                self.hosts[host.id] = host
                self.outbox.hosts_changed()
                if before and before.status is not host.status:
                    why = host.status_reason and f": {host.status_reason}"
                    log.info("%s is %s%s%s", host.name, host.status, why, _asked(by))
                for observer in self.observers:
                    observer.host_changed(host, before)

    def _note_leases(self, leases: Collection[Lease]) -> None:
        for observer in self.observers:
            observer.leases_changed(leases)

    def _load(self) -> Scheduler:
        if self._scheduler is None:
            with long_lived():
                hosts, leases = self._stored()
                self.on_loaded(leases)
                try:
                    scheduler = self._new_scheduler(hosts, leases)
                    for room in self._rooms.values():
                        scheduler.state.note_room(room)
                    unconfirmed = scheduler.unconfirmed_actions()
                except Exception as error:
                    raise self._scheduler_failed("the stored leases", error) from error
            self._scheduler, self._just_built = scheduler, True
            self._results[:0] = [Sighting(*item) for item in self._unseen.items()]
            self.outbox.repeat(_with_urgency(scheduler, unconfirmed))
            self._note_hosts(hosts)
            self._note_leases(leases)
        return self._scheduler

    def _stored(self) -> tuple[list[Host], list[Lease]]:
        try:
            if not self._store_away:
                return self.store.hosts(present=True), self.store.load()
        except AwayError as error:
            self._store_failed(error)
            self._alarm.wake_in(0)
        if self._site is None:
            raise AwayError(self._store_problem)
        return self._site, self.store.recall()

    def _decide(
        self, events: Sequence[Event], now: int, hosts: Iterable[Host] | None = None, by: str = ""
    ) -> Outcome:
        self._check_store()
        scheduler, total = self.scheduler, Outcome()
        pending_notices: list[PendingNotice] = []
        for event in events:
            try:
                outcome = scheduler.handle(event, now)
                for lease_id, notice in outcome.notices:  # before the next event changes the lease
                    lease = outcome.changed.get(lease_id) or scheduler.leases[lease_id]
                    pending_notices += self.pending_notices_for(notice, lease, now)
            except Exception as error:
                reported = any(event is result for result in self._results)
                if isinstance(error, HaizeaError) and isinstance(event, Order):
                    if reported:
                        continue  # its lease has moved on
                    if total.changed:
                        self._scheduler = None  # which forgets the orders before this one
                    raise
                if reported and isinstance(event, Report | VmEnded):
                    self._results.remove(event)  # out of the others' way; the rebuild repeats its action
                    self.outbox.settle(event)
                raise self._scheduler_failed(type(event).__name__, error) from error
            total.changed.update(outcome.changed)
            total.actions += outcome.actions
            total.evictions += outcome.evictions
            total.transfers += outcome.transfers
            total.decisions += outcome.decisions
        if total.changed or pending_notices or hosts is not None:
            self._commit(total, hosts, pending_notices)
        for lease_id, decision in total.decisions:
            log.info("lease %d: %s%s", lease_id, decision, _asked(by))
        self.outbox.post([*_with_urgency(scheduler, total.actions), *total.evictions, *total.transfers])
        self._note_leases(total.changed.values())
        return total

    def _commit(
        self, outcome: Outcome, hosts: Iterable[Host] | None, pending_notices: list[PendingNotice]
    ) -> None:
        scheduler, self._scheduler = self._scheduler, None  # ahead of the disk until the write succeeds
        try:
            self.store.save(outcome.changed.values(), hosts, pending_notices)
        except StoreError as error:
            self._store_failed(error)
            raise
        except Exception as error:
            raise self._scheduler_failed("a lease that cannot be stored", error) from error
        self._scheduler = scheduler

    def _store_failed(self, error: StoreError) -> None:
        if not self._store_problem:
            log.error("%s; changes are refused until it can be", error)
        self._store_problem = str(error).removesuffix(IN_DOUBT)
        self._store_away |= isinstance(error, AwayError)
        self._delay_cause = "the daemon could not write to its store"

    def _check_store(self) -> None:
        """While the store is failing, find that out before a decision costs another rebuild."""
        if self._store_away:
            raise AwayError(self._store_problem)
        if self._store_problem:
            self.store.probe()
            self._store_problem = ""
            log.info("the store can be written again")

    def _rejoin_store(self) -> None:
        """Never within a client's call, which has chosen its id from the memory that this throws away."""
        if self._store_away:
            self.store.probe()
            self._store_away, self._scheduler = False, None

    def _scheduler_failed(self, what: str, error: Exception) -> UnavailableError:
        self._scheduler, self._delay_cause = None, "the scheduler had failed"
        self._scheduler_problem = f"the scheduler failed on {what}; the daemon's log has the details"
        log.error("the scheduler failed on %s, and is rebuilt from the store", what, exc_info=error)
        return UnavailableError(self._scheduler_problem)

    def _work(self) -> None:
        try:
            self._rejoin_store()
            if all(self._step() for _ in range(STEPS_PER_TURN)):
                self._alarm.wake_in(0)
            else:
                self._scheduler_problem, self._delay_cause = "", "the daemon was busy"
                self._alarm.recovered()
                if self._just_built:
                    self._just_built = False
                    self.on_built()
        except UnavailableError:
            self._alarm.back_off()
        finally:
            self._plan_wake()

    def _step(self) -> bool:
        """Send what is on disk, then decide on what is waiting, in one commit. False if nothing was."""
        scheduler = self.scheduler
        self.outbox.send()
        self._check_store()
        wake = scheduler.next_wake
        due = [Tick(self._delay_cause)] if wake is not None and wake <= self.now() else []
        results = self._results[:]
        if self._scheduler_problem:  # one at a time, so that the event at fault takes no other with it
            results = [] if due else results[:1]
        events: list[Event] = [*results, *due]
        if not (events and self._scheduler_problem):
            events += self.new_lent_capacity()
        if not events and not scheduler.wants_pass:
            return self._hosts_may_go and self._let_removed_hosts_go(scheduler)
        self._hosts_may_go |= bool(results)
        self._decide(events or [QueuePass()], self.now())
        del self._results[: len(results)]
        for result in results:
            self.outbox.settle(result)
        return True

    def _let_removed_hosts_go(self, scheduler: Scheduler) -> bool:
        ready = [host.id for host in self._site or () if host.removed and self.may_go(host)]
        in_use = scheduler.hosts_in_use() if ready else 0
        if going := {host_id for host_id in ready if not in_use >> host_id & 1}:
            self._set_hosts({key: host for key, host in scheduler.hosts.items() if key not in going})
        self._hosts_may_go = False
        return bool(going)

    def _plan_wake(self) -> None:
        scheduler = self._scheduler
        pending = self.outbox.has_work or self._results or self._hosts_may_go
        if scheduler is None or self.problem or pending or scheduler.wants_pass:
            self._alarm.wake_in(0)
        elif scheduler.next_wake is not None:
            self._alarm.wake_in(min(scheduler.next_wake - self.wall(), LONGEST_SLEEP))


def _aged(host: Host, seconds: int) -> Host:
    silence = host.silence
    return host._replace(silence=silence._replace(since=silence.since + seconds)) if silence else host


def _with_urgency(scheduler: Scheduler, actions: Iterable[Action]) -> list[Action]:
    return [action._replace(urgent=True) if scheduler.is_urgent(action) else action for action in actions]


def _asked(by: str) -> str:
    return by and f" (asked by {by})"
