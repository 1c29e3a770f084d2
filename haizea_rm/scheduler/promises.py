"""Beginning a slot on time, or as soon as VMs that linger, images and lost hosts allow."""

from collections.abc import Container
from dataclasses import replace

from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.notices import Notice
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import State
from haizea_rm.scheduler import lifecycle, wording
from haizea_rm.scheduler.admission import rehouse
from haizea_rm.scheduler.ledger import GRACE, Ledger
from haizea_rm.scheduler.room import room_beside


def begin(ledger: Ledger, lease: Lease, slot: Slot) -> None:
    now, request = ledger.now, lease.request
    cause = lease.reason or "the daemon was not running"
    lingering = _lingering(ledger, lease, slot)
    held_up = bool(lingering) and now >= slot.begin + GRACE
    if request.type is LeaseType.BEST_EFFORT and (held_up or now >= slot.stop):
        lifecycle.requeue(ledger, lease, f"it could not begin: {cause}")
    elif _can_move(lease, held_up, now - slot.begin) and (draft := rehouse(ledger, lease, slot)):
        lifecycle.apply(ledger, draft)
    elif now >= slot.stop:
        lifecycle.finish(ledger, lease, State.FAIL, f"its time passed before it could start: {cause}")
    elif lease.at_risk:
        ledger.record(lease)
    elif lingering:
        lease.reason = f"the VMs of {wording.leases(lingering)} had not left its hosts"
        ledger.record(lease, f"late: {lease.reason}" if now > slot.begin else "")
    elif ledger.repository.lacking(request, slot.placement):
        lease.reason = "its image had not reached its hosts"
        ledger.record(lease, f"late: {lease.reason}")
    else:
        late = request.fixed_start is not None and now + slot.start - slot.begin > request.fixed_start + GRACE
        lease.reason = cause if late else ""
        lifecycle.boot(ledger, lease, slot)


def heal(ledger: Ledger, unannounced: Container[int] = ()) -> None:
    """Look for hosts for the promises at risk; the first booked is the first served."""
    for _, lease in sorted(ledger.troubled.items()):
        if lease.slot and lease.at_risk and (draft := rehouse(ledger, lease, lease.slot)):
            lifecycle.apply(ledger, draft)
            if lease.id not in unannounced:
                ledger.notify(lease, Notice.HEALED)


def _can_move(lease: Lease, held_up: bool, late: int) -> bool:
    request = lease.request
    return not request.hosts and (held_up or lease.at_risk or (request.deadline is not None and late > GRACE))


def _lingering(ledger: Ledger, lease: Lease, slot: Slot) -> list[int]:
    """The leases whose VMs should have left its hosts, and are in its way."""
    hosts, now = ledger.table.holds[lease.id].hosts, ledger.now
    overdue = [replace(hold, end=now + 1) for hold in ledger.overdue() if hold.hosts & hosts]
    if not overdue:
        return []
    present = [
        hold for hold in ledger.table.overlapping(now, now + 1) if hold.hosts & hosts and hold.lease.vms
    ]
    lacking = room_beside(ledger.site, overdue + present).lacking(
        ledger.site.usage(lease.request, slot.placement)
    )
    return sorted(hold.lease.id for hold in overdue if hold.hosts & lacking)
