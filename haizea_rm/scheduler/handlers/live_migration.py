"""Moving a running VM to another host. Until the driver answers, it holds a place on both."""

from haizea_rm.model.errors import ConflictError, NotFoundError
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.placement import Vm, placement_of
from haizea_rm.scheduler.capacity.slot_table import make_allocation
from haizea_rm.scheduler.lifecycle import transitions
from haizea_rm.scheduler.placement.extend import BEST_EFFORT_MOVES
from haizea_rm.scheduler.placement.place import claim
from haizea_rm.scheduler.state.scheduler_state import SchedulerState

_MAX_TRIES = 16  # hosts that have room now, and turn out to be needed later


def move(state: SchedulerState, lease: Lease, vm_id: int, destinations: tuple[int, ...]) -> None:
    """To the first of them that can keep it to the end of its slot. Nothing is preempted for that."""
    slot, now, inventory = lease.slot, state.now, state.inventory
    vm = next((vm for vm in lease.vms if vm.id == vm_id), None)
    if vm is None:
        raise NotFoundError(f"lease {lease.id} has no VM {vm_id}")
    if slot is None or not lease.at_rest:
        raise ConflictError(
            f"lease {lease.id} cannot move a VM now: it is {lease.state.label}, or a VM is starting or moving"
        )
    if now + state.timing.migration(lease.request.roles[vm.role].size.mem) >= slot.stop:
        raise ConflictError(f"lease {lease.id} stops before VM {vm_id} would have moved")
    draft = state.draft(overdue_by=0)
    roomy = draft.room_at(now).hosts_with_a_place(inventory.need_of(lease)[vm.role][0]) & inventory.alike(
        1 << vm.host
    )
    for host_id in [each for each in destinations if roomy >> each & 1 and each != vm.host][:_MAX_TRIES]:
        both = slot._replace(placement=placement_of([*lease.vms, Vm(vm.id, vm.role, host_id)]))
        # Its new neighbours may make it slower to save.
        if slot.cut and state.timing.tail(lease, both.placement) > slot.end - slot.stop:
            continue
        if claim(draft, make_allocation(inventory, lease, both), now, BEST_EFFORT_MOVES):
            lease.slot = both
            lease.vms = tuple(
                [Vm(vm.id, vm.role, host_id, vm.host) if each == vm else each for each in lease.vms]
            )
            transitions.apply(state, draft)
            route = f"from {inventory.hosts[vm.host].name} to {inventory.hosts[host_id].name}"
            transitions.act(state, lease, ActionKind.MOVE, f"moving VM {vm_id} {route}")
            return
    raise ConflictError(
        f"none of those hosts suits VM {vm_id} of lease {lease.id} and has room until its end"
    )
