"""Keeping promises when things go wrong: VMs that linger, hosts that change, time that has passed."""

from collections.abc import Iterable
from dataclasses import replace

from haizea_rm.model.hosts import Host, host_set
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.states import State
from haizea_rm.scheduler import lifecycle, wording
from haizea_rm.scheduler.admission import rehouse
from haizea_rm.scheduler.ledger import GRACE, Ledger
from haizea_rm.scheduler.room import room_beside
from haizea_rm.scheduler.seating import claim
from haizea_rm.scheduler.slot_table import Hold


def begin(ledger: Ledger, lease: Lease, slot: Slot) -> None:
    """Start a promise whose time has come, if its hosts are really free."""
    now = ledger.now
    if now >= slot.stop:
        cause = lease.reason or "the daemon was not running"
        lifecycle.finish(ledger, lease, State.FAIL, f"its time passed before it could start: {cause}")
        return
    lingering = _lingering(ledger, lease, slot)
    if slot.placement and not lingering:
        on_time = now - slot.begin <= GRACE or lease.request.start is None
        lease.reason = "" if on_time else lease.reason or "the daemon was not running"
        lifecycle.boot(ledger, lease, slot)
    elif (not slot.placement or now >= slot.begin + GRACE) and (draft := rehouse(ledger, lease, slot)):
        lifecycle.apply(ledger, draft)
    elif lingering:
        lease.reason = f"waiting for the VMs of {wording.leases(lingering)} to leave its hosts"
        ledger.record(lease, lease.reason if now > slot.begin else "")
    else:
        ledger.record(lease)


def heal(ledger: Ledger) -> None:
    """Look for hosts for the promises at risk; the first booked is the first served."""
    for _, lease in sorted(ledger.troubled.items()):
        slot = lease.slot
        if slot and not slot.placement and (draft := rehouse(ledger, lease, slot)):
            lifecycle.apply(ledger, draft)


def change_hosts(ledger: Ledger, hosts: Iterable[Host]) -> None:
    before = ledger.site.hosts
    ledger.use_hosts(hosts)
    after = ledger.site.hosts
    changed = host_set(host_id for host_id, host in before.items() if after.get(host_id) != host)
    for lease in list(ledger.leases.values()):
        lost = next((vm.host for vm in lease.vms if vm.host not in after), None)
        if lost and not lease.finished and lease.state is not State.QUEUED:
            name = before[lost].name if lost in before else lost
            lifecycle.finish(ledger, lease, State.FAIL, f"host {name} was removed")

    touched = [
        hold for _, hold in sorted(ledger.table.holds.items()) if hold.movable and hold.hosts & changed
    ]
    for hold in touched:
        ledger.table.lift(hold.lease.id)
    displaced = [hold for hold in touched if not _keep(ledger, hold)]
    for hold in displaced:
        hold.lease.slot = hold.slot._replace(placement=())
    for hold in displaced:
        lease = hold.lease
        if draft := rehouse(ledger, lease, hold.slot):
            lifecycle.apply(ledger, draft)
        else:
            cause = wording.why_impossible(ledger.site, lease.request) or "the other hosts are booked"
            lease.reason = f"at risk: it has lost hosts, and {cause}"
            ledger.record(lease, lease.reason)
    for lease in ledger.troubled.values():
        if lease.slot:
            ledger.timers.set(lease.id, lease.slot.begin)


def _keep(ledger: Ledger, hold: Hold) -> bool:
    """Put the hold back on the same hosts, if they will still do."""
    need = ledger.site.need(hold.lease.request)
    if any(hosts & ~need[role][0].hosts for role, _, hosts in hold.slot.placement):
        return False
    kept = claim(ledger.draft(overdue_by=GRACE), hold, max(hold.begin, ledger.now), moves=0)
    if kept:
        ledger.table.put(hold)
    return kept


def _lingering(ledger: Ledger, lease: Lease, slot: Slot) -> list[int]:
    """The leases whose VMs should have left the promise's hosts, and are in its way."""
    hosts, now = ledger.table.holds[lease.id].hosts, ledger.now
    overdue = [replace(hold, end=now + 1) for hold in ledger.overdue() if hold.hosts & hosts]
    if not overdue:
        return []
    present = [
        hold for hold in ledger.table.overlapping(now, now + 1) if hold.hosts & hosts and not hold.movable
    ]
    room = room_beside(ledger.site, overdue + present)
    lacking = room.lacking(ledger.site.usage(lease.request, slot.placement))
    return sorted(hold.lease.id for hold in overdue if hold.hosts & lacking)
