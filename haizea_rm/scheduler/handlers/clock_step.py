"""Following a step of the clock, in which no time has passed.

What was promised a time of day keeps it. All else moves with the clock, and so keeps its length.
"""

from collections import defaultdict

from haizea_rm.model.lease import Lease, Phase, PhaseKind, Slot
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.placement import Vm
from haizea_rm.model.request import END_OF_TIME, LeaseType
from haizea_rm.model.states import ABOUT_TO_BEGIN, UNDER_WAY, State
from haizea_rm.scheduler.capacity.slot_table import Allocation
from haizea_rm.scheduler.handlers.replanning import refit
from haizea_rm.scheduler.state.scheduler_state import Ledger


def follow_step(ledger: Ledger, seconds: int) -> None:
    """The ledger's time is that after the step."""
    cause = f"the clock was set {'forward' if seconds > 0 else 'back'}"
    moved = []
    ledger.unseen = {host_id: since + seconds for host_id, since in ledger.unseen.items()}
    for lease in list(ledger.leases.values()):
        before = lease.slot, lease.since, lease.lapses
        _move_history(ledger, lease, seconds)
        if lease.lapses is not None:
            lease.lapses += seconds
        if slot := lease.slot:
            lease.slot = _moved_slot(ledger, lease, slot, seconds)
            if lease.warned == slot.stop:
                lease.warned = lease.slot.stop
            if lease.slot != slot:
                moved.append(lease)
            elif lease.state in ABOUT_TO_BEGIN and slot.begin < ledger.now and not lease.reason:
                lease.reason = cause
                ledger.record(lease)
        if before != (lease.slot, lease.since, lease.lapses):
            ledger.record(lease)
    for lease in moved:
        _end_before_maintenance(ledger, lease)
    _settle_promises(ledger, moved, cause)
    if transfer := ledger.repository.in_flight:
        ledger.repository.send(transfer, ledger.now)  # it is expected to end within its whole length
    ledger.review_at, ledger.stirred, ledger.freed = None, True, True
    ledger.retry_troubled()


def _move_history(ledger: Ledger, lease: Lease, seconds: int) -> None:
    """A step forward leaves a gap in it. After a step back, it is moved as far as it must be to be past."""
    now, unconfirmed = ledger.now, _unconfirmed_ends(lease)
    if lease.state is State.ACTIVE and seconds > 0:
        paused = dict(lease.paused)
        if running := tuple([vm for vm in lease.vms if vm.id not in paused]):
            lease.past += (Phase(PhaseKind.RUN, lease.since, now - seconds, running),)
        lease.since = now
    elif lease.state in ABOUT_TO_BEGIN:
        lease.since = min(lease.since, now)
    else:
        lease.since = min(lease.since + seconds, now)
    limit, past = lease.since, []
    for phase in reversed(lease.past):
        excess = max(phase.end - limit, 0)
        past.append(phase._replace(start=phase.start - excess, end=phase.end - excess))
        limit = past[-1].start
    # Should these VMs turn out to have run on, they are counted from here.
    marks = [
        Phase(PhaseKind.RUN, end + seconds, end + seconds, vms) for end, vms in sorted(unconfirmed.items())
    ]
    lease.past = (*reversed(past), *marks)
    if lease.submitted > limit:
        lease.first_submitted, lease.submitted = lease.booked, limit
    lease.incidents = tuple([each._replace(time=min(each.time, now)) for each in lease.incidents])
    if lease.started is not None:
        lease.started = min(lease.started, limit)
    if lease.ended is not None:
        lease.ended = min(lease.ended, lease.since)


def _unconfirmed_ends(lease: Lease) -> dict[int, tuple[Vm, ...]]:
    """The VMs that may run on although their runs are closed, by the time up to which they are counted."""
    vms = lease.leaving + (lease.vms if lease.action and lease.state is not State.ACTIVE else ())
    latest = {vm.id: phase for phase in lease.past for vm in phase.vms} if vms else {}
    ends: dict[int, tuple[Vm, ...]] = defaultdict(tuple)
    for vm in vms:
        if (phase := latest.get(vm.id)) and phase.kind is PhaseKind.RUN:
            ends[phase.end] += (vm,)
    return ends


def _moved_slot(ledger: Ledger, lease: Lease, slot: Slot, seconds: int) -> Slot:
    now, request = ledger.now, lease.request
    begin, start, stop, end = (min(time + seconds, END_OF_TIME) for time in slot[:4])
    if request.start is None or lease.finished:
        return Slot(
            begin, start, stop, end, slot.placement, slot.cut, slot.granted and slot.granted + seconds
        )
    if lease.state in ABOUT_TO_BEGIN:
        return slot
    if lease.state is not State.ACTIVE and (seconds > 0 or lease.action is ActionKind.STOP):
        return slot._replace(begin=min(slot.begin, now))
    # Its VMs run, or soon will. They count from the slot's start, so that moves even if the end does not.
    stop = min(stop, request.deadline) if request.deadline else slot.stop
    return Slot(begin, start, max(stop, now), max(stop + slot.end - slot.stop, now), slot.placement)


def _end_before_maintenance(ledger: Ledger, lease: Lease) -> None:
    """Maintenance cannot move to other hosts, or wait for these."""
    allocation, now = ledger.table.allocations[lease.id], ledger.now
    if lease.request.hosts or lease.state in ABOUT_TO_BEGIN:
        return
    windows = [other for other in _neighbours(ledger, allocation) if other.lease.request.hosts]
    if not windows:
        return
    slot, end = allocation.slot, max(min(window.begin for window in windows), now)
    cut = lease.request.type is LeaseType.BEST_EFFORT and lease.state in UNDER_WAY
    tail = ledger.timing.tail(lease, slot.placement)
    stop = min(slot.stop, max(end - tail, now))
    lease.slot = Slot(
        min(slot.begin, stop), min(slot.start, stop), stop, end, slot.placement, cut or slot.cut
    )
    if lease.state in UNDER_WAY and not cut:
        lease.reason = "it ends early: the clock was set forward, which brought maintenance nearer"
    ledger.record(lease, f"must leave its hosts by {ledger.show_time(end)}, for maintenance")


def _settle_promises(ledger: Ledger, moved: list[Lease], cause: str) -> None:
    """Those that a moved slot is in the way of take other hosts, preempt it, or are at risk."""
    touched: dict[int, Lease] = {}
    for lease in moved:
        allocation = ledger.table.allocations[lease.id]
        for each in allocation, *_neighbours(ledger, allocation):
            if each.lease.state in ABOUT_TO_BEGIN and not each.lease.request.hosts:
                touched[each.lease.id] = each.lease
    refit(ledger, sorted(touched.values(), key=lambda lease: (lease.request.start is None, lease.id)), cause)


def _neighbours(ledger: Ledger, allocation: Allocation) -> list[Allocation]:
    """The others that have any of its hosts, at any time that it has left."""
    since = max(allocation.begin, ledger.now)
    allocations = ledger.table.overlapping(since, allocation.end) if since < allocation.end else []
    return [other for other in allocations if other.hosts & allocation.hosts and other is not allocation]
