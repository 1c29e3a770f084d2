"""The record of when a lease's VMs ran. Each VM is counted for as long as it is known to have run."""

from collections import defaultdict
from collections.abc import Collection

from haizea_rm.model.lease import Lease, Phase, PhaseKind
from haizea_rm.model.placement import Vm
from haizea_rm.model.states import State
from haizea_rm.scheduler.state.scheduler_state import SchedulerState


def progress(state: SchedulerState, lease: Lease) -> int:
    """The seconds of work in the run under way. A group gets none done while one of its VMs is paused."""
    if lease.slot and lease.state is State.ACTIVE and not lease.paused:
        return state.now - lease.slot.start
    return 0


def close(state: SchedulerState, lease: Lease) -> None:
    """Before it leaves the Active state."""
    lease.worked += progress(state, lease)
    close_for(state, lease, lease.vms)
    lease.paused = lease.joined = ()


def split(state: SchedulerState, lease: Lease) -> None:
    """Close the run so far, and begin another now."""
    if lease.slot and lease.state is State.ACTIVE:
        lease.worked += progress(state, lease)
        close_for(state, lease, lease.vms)
        lease.since = state.now
        lease.slot = lease.slot._replace(start=min(state.now, lease.slot.stop))


def close_for(state: SchedulerState, lease: Lease, vms: tuple[Vm, ...]) -> None:
    """These VMs stop running now."""
    if lease.slot and lease.state is State.ACTIVE:
        for start, group in lease.by_start(vms, lease.since):
            _close_run(state, lease, min(start, state.now), lease.slot.stop, group)


def _close_run(state: SchedulerState, lease: Lease, start: int, stop: int, vms: tuple[Vm, ...]) -> None:
    if not (state.unseen or lease.paused):
        _add(lease, start, state.now, vms)
        return
    paused = dict(lease.paused)
    by_end: dict[int, list[Vm]] = defaultdict(list)
    for vm in vms:
        if vm.id not in paused:
            seen = state.unseen.get(vm.source or vm.host)
            by_end[state.now if seen is None else max(min(seen, stop, state.now), start)].append(vm)
    for end, group in sorted(by_end.items()):
        _add(lease, start, end, tuple(group))


def ran_on(state: SchedulerState, lease: Lease, vm_ids: Collection[int]) -> None:
    """VMs whose runs were closed have turned out to be running still."""
    uncounted = set(vm_ids)
    for phase in reversed(lease.past):
        if phase.kind is not PhaseKind.RUN:
            break
        if vms := tuple([vm for vm in phase.vms if vm.id in uncounted]):
            uncounted -= {vm.id for vm in vms}
            if phase.end < state.now:
                _add(lease, phase.end, state.now, vms)
                state.record(lease)
    if lease.finished:  # these came up too late for their lease, so they have no run to go on from
        for vm_id in sorted(uncounted):
            came_up(state, lease, vm_id, state.now - lease.since)


def came_up(state: SchedulerState, lease: Lease, vm_id: int, age: int) -> None:
    """A VM has run for that long, though its lease has not heard of it. Time planned for a boot is free."""
    unheard = () if lease.state is State.ACTIVE else lease.vms
    if lease.highest_vm:
        unheard += lease.starting + lease.leaving  # its growth may have been called off since
    vms = tuple([vm for vm in unheard if vm.id == vm_id])
    if not (vms and lease.slot):
        return
    counted = [phase.end for phase in lease.past if any(vm.id == vm_id for vm in phase.vms)]
    if (start := max(state.now - age, lease.slot.start, *counted[-1:])) < state.now:
        _add(lease, start, state.now, vms)
        lease.started = start if lease.started is None else min(lease.started, start)
        state.record(lease)


def _add(lease: Lease, start: int, end: int, vms: tuple[Vm, ...]) -> None:
    if lease.past and lease.past[-1][:3] == (PhaseKind.RUN, start, end):
        vms = tuple(sorted({*lease.past[-1].vms, *vms}))
        lease.past = lease.past[:-1]
    lease.past += (Phase(PhaseKind.RUN, start, end, vms),)
