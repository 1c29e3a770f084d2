"""The disk that suspended work keeps, as allocations that never end: nobody knows when it resumes."""

from haizea_rm.model.advice import NO_ADVICE
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import Placement, only_on, placement_of
from haizea_rm.model.request import END_OF_TIME
from haizea_rm.model.resources import Resources
from haizea_rm.model.settings.drivers import DISK
from haizea_rm.model.states import State
from haizea_rm.scheduler.capacity.inventory import Inventory
from haizea_rm.scheduler.capacity.slot_table import Allocation, make_allocation


def saved_allocations(inventory: Inventory, lease: Lease) -> list[Allocation]:
    """Of a lease as it is stored."""
    slot = lease.slot
    if lease.state is State.SUSPENDED_QUEUED:
        return _allocations(inventory, lease, placement_of(lease.vms), 0, 0)
    if slot and lease.state is State.SUSPENDING:  # it may have given up some of its hosts already
        return _allocations(inventory, lease, placement_of(lease.vms), slot.stop, slot.end)
    return _after(inventory, lease, slot) if slot else []


def left_by(inventory: Inventory, allocation: Allocation) -> list[Allocation]:
    """What its lease would leave behind after it."""
    if allocation.saved is None:
        allocation.saved = _after(inventory, allocation.lease, allocation.slot)
    return allocation.saved


def is_saved(allocation: Allocation) -> bool:
    return allocation.lease.state is State.SUSPENDED_QUEUED and not allocation.lease.vms


def _after(inventory: Inventory, lease: Lease, slot: Slot) -> list[Allocation]:
    if not (slot.cut and inventory.suspendable(lease.request)):
        return []
    return _allocations(inventory, lease, slot.placement, slot.stop, slot.end)


def _allocations(
    inventory: Inventory, lease: Lease, placement: Placement, stop: int, end: int
) -> list[Allocation]:
    """Its memory from the beginning of the save, and its disks from the end of its slot."""
    roles, allocations = lease.request.roles, []
    placement = only_on(placement, inventory.with_disk)
    memory = [role.size.mem for role in roles]
    disks = [dict(role.size.extra).get(DISK, 0) for role in roles]
    for begin, amounts in (stop, memory), (end, disks):
        if placement and any(amounts):
            # A stand-in with the lease's id, which takes nothing but disk, never runs and cannot give way.
            sizes = [Resources(0, 0, ((DISK, amount),)) for amount in amounts]
            sized = tuple([role._replace(size=size) for role, size in zip(roles, sizes, strict=True)])
            request = lease.request._replace(roles=sized, advice=NO_ADVICE)
            stand_in = Lease(lease.id, request, lease.submitted, State.SUSPENDED_QUEUED)
            allocations.append(
                make_allocation(inventory, stand_in, Slot(begin, 0, 0, END_OF_TIME, placement))
            )
    return allocations
