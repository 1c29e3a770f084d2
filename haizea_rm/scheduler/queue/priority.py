"""The responsive order: a best-effort lease's priority, and whom it may suspend.

It goes by what a lease has run, waited and asked for. How long it will really run is not known.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from haizea_rm.model.lease import Lease, PhaseKind
from haizea_rm.model.states import WAITING, State
from haizea_rm.scheduler.capacity.free_capacity import FreeCapacity, room_beside
from haizea_rm.scheduler.state.queue_entry import QueueEntry
from haizea_rm.scheduler.state.scheduler_state import SchedulerState

SHORT = 3600  # seconds of running within which work counts as short, and goes ahead of long work
WIDE = 2 / 3  # of the hosts that suit it: such work gets turns, as it would never find them all free
REST = 600  # between the turns of a wide lease, so that short work gets in
NEGLECT = 12 * 3600  # without running; then it is pressing, so that nothing starves
HEAD_START = 8 * 3600  # added to every delay, so that small delays make little difference
MARGIN = 2.72  # by which long work must outscore the long work that it suspends, or they would keep swapping
STRAGGLER = 30  # boosts work as it comes to outlast all the rest, since it would then run alone
STINT = 24  # times the cost of an interruption: a run so long has been worth it
SHORTEST_STINT = 600  # so that work is not swapped constantly where suspending costs next to nothing
# Work whose last so many runs together were shorter than so many interruptions is left to run.
THRASHING_RUNS = 12
THRASHING_CYCLES = 8


class Tier(IntEnum):
    PRESSING = 0  # wide or neglected: it would never get in otherwise
    SHORT = 1
    LONG = 2


class Priority(NamedTuple):
    """The lowest goes first."""

    tier: Tier
    rank: float
    id: int
    settled: bool = False  # it has run for a whole stint

    def may_suspend(self, other: "Priority") -> bool:
        if self.tier is Tier.LONG is other.tier:
            return other.settled and self.rank <= MARGIN * other.rank
        return self.tier < other.tier


class Priorities(dict[int, Priority]):
    """By lease id, at one instant."""

    def __init__(self, state: SchedulerState, over_quota: Callable[[QueueEntry], bool]) -> None:
        self._state = state
        self._over_quota = over_quota
        self._waiting = [each for each in state.queue if each.lease.state in WAITING and each.possible]

    def __missing__(self, lease_id: int) -> Priority:
        self[lease_id] = self._priority(self._state.queue_entry(self._state.leases[lease_id]))
        return self[lease_id]

    def _priority(self, entry: QueueEntry) -> Priority:
        lease, now = entry.lease, self._state.now
        running = _running_for(lease, now)
        run, left = lease.worked + running, entry.left - running
        delay = max(now - lease.submitted - run, 0)
        # What could not be suspended once it turned out to be long is taken at its word.
        short = run < SHORT if entry.suspendable else left <= SHORT
        wide = entry.share > WIDE and (short or _pause(lease, now) >= REST)
        if (wide or lease.id in self._most_neglected) and running < _turn(entry):
            return Priority(Tier.PRESSING, 0, lease.id)
        if short:
            return Priority(Tier.SHORT, -delay, lease.id)
        # Work that has run for long tends to go on for long.
        estimate = min(left, 6 * run + 600) if entry.suspendable else left
        score = (delay + HEAD_START) ** 3 / ((max(estimate, 1) + entry.cycle) * entry.share**0.33)
        score *= 1 + STRAGGLER * min(left / max(self._backlog, 1), 1) ** 4
        return Priority(Tier.LONG, -score, lease.id, running >= _stint(entry))

    @cached_property
    def _on_hosts(self) -> list[QueueEntry]:
        return [self._state.queue_entry(lease) for lease in self._state.preemptible.values()]

    @cached_property
    def _backlog(self) -> float:
        """How long the site needs for all the work that is asked of it, if that packs perfectly."""
        now, work = self._state.now, self._waiting + self._on_hosts
        return sum([each.share * (each.left - _running_for(each.lease, now)) for each in work])

    @cached_property
    def _most_neglected(self) -> set[int]:
        """One at a time, so that short work still gets in when the site is overloaded for days.

        Those that no suspension would let in do not count as the one.
        """
        now = self._state.now
        for each in self._on_hosts:
            if _running_for(each.lease, now) < _turn(each) and _pause(each.lease, now) >= NEGLECT:
                return {each.lease.id}
        neglected = [each for each in self._waiting if now - each.lease.since >= NEGLECT]
        chosen = set()
        for each in sorted(neglected, key=lambda each: each.lease.since):
            chosen.add(each.lease.id)
            if each.may_fit(self._lasting_room) and not self._over_quota(each):
                break
        return chosen

    @cached_property
    def _lasting_room(self) -> FreeCapacity:
        """Beside what cannot be suspended, and keeps its hosts for as long again as counts as neglect."""
        state, later = self._state, self._state.now + NEGLECT
        lasting = [
            allocation
            for allocation in state.table.overlapping(later, later + 1)
            if allocation.begin <= state.now
        ]
        firm = [
            allocation for allocation in lasting if not state.timing.suspendable(allocation.lease.request)
        ]
        return room_beside(state.inventory, firm)


def is_protected(entry: QueueEntry, now: int) -> bool:
    """Work that keeps being suspended as soon as it is restored gets a stint, or it would never get on."""
    lease = entry.lease
    if lease.preemptions < THRASHING_RUNS or _running_for(lease, now) >= _stint(entry):
        return False
    runs = (phase.end - phase.start for phase in reversed(lease.past) if phase.kind is PhaseKind.RUN)
    return sum(islice(runs, THRASHING_RUNS)) < THRASHING_CYCLES * entry.cycle


def _stint(entry: QueueEntry) -> int:
    return max(SHORTEST_STINT, STINT * entry.cycle)


def _turn(entry: QueueEntry) -> int:
    return max(SHORT, _stint(entry))


def _running_for(lease: Lease, now: int) -> int:
    return now - lease.since if lease.state is State.ACTIVE else 0


def _pause(lease: Lease, now: int) -> int:
    """For how long it has been off hosts, or had been when it got those it has."""
    if lease.state in WAITING or lease.slot is None:
        return now - lease.since
    last = next((phase for phase in reversed(lease.past) if phase.kind is not PhaseKind.RESUME), None)
    return lease.slot.begin - (last.end if last else lease.submitted)
