"""Getting images to the hosts of leases that are about to begin."""

from haizea_rm.model.hosts import HostSet, first_hosts
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.messages.actions import Transfer
from haizea_rm.model.messages.events import TransferEnded
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.states import State
from haizea_rm.scheduler.lifecycle import recovery, transitions
from haizea_rm.scheduler.placement import phrases
from haizea_rm.scheduler.placement.place import seat, unseated
from haizea_rm.scheduler.state.scheduler_state import GRACE, Ledger


def keep_going(ledger: Ledger) -> None:
    """After every event: note what has arrived, send what is due, and keep the caches within their limit."""
    repository = ledger.repository
    while True:
        _note_arrivals(ledger)
        due = [ledger.leases[lease_id] for lease_id in repository.due(ledger.now)]
        unfixed = [(lease, lease.slot) for lease in due if lease.state is State.SCHEDULED and lease.slot]
        if not unfixed:
            break
        for lease, slot in unfixed:
            _fix_hosts(ledger, lease, slot)
    if due:
        _send(ledger, due[0])
    ledger.outcome.evictions += repository.caches.trim(ledger.outcome.transfers)


def transfer_ended(ledger: Ledger, end: TransferEnded) -> None:
    repository, transfer, failure = ledger.repository, end.transfer, end.failure
    repository.ended(transfer, arrived=not failure)
    ledger.stirred = True
    if failure:
        for lease in list(repository.preparing.values()):
            if hosts := _lacking(ledger, lease, transfer.image) & transfer.hosts:
                recovery.set_back(ledger, lease, f"its image could not be transferred: {failure}", hosts)
                lease.detail = end.detail


def _note_arrivals(ledger: Ledger) -> None:
    for lease in list(ledger.repository.preparing.values()):
        if lease.slot and not ledger.repository.lacking(lease.request, lease.slot.placement):
            lease.staged = ledger.stirred = True
            ledger.freed |= lease.at_risk  # if it was at risk for its image, the next pass heals it
            ledger.record(lease, "its hosts have its image")
            ledger.timers.set(lease.id, lease.slot.begin)


def _fix_hosts(ledger: Ledger, lease: Lease, slot: Slot) -> None:
    """Its last chance to change to hosts that have its image."""
    draft = ledger.draft(overdue_by=GRACE)
    draft.remove(lease.id)
    holders, own = ledger.repository.holders(lease.request), hosts_of(slot.placement)
    wanted = unseated(lease, slot, movable=False)
    if allocation := seat(draft, wanted, ledger.site.need_of(lease), 0, [holders & own, holders, own]):
        lease.slot = allocation.slot
    transitions.prepare(ledger, lease)


def _send(ledger: Ledger, lease: Lease) -> None:
    repository = ledger.repository
    image, size, hosts = repository.lacking(lease.request, lease.slot.placement if lease.slot else ())[0]
    if repository.multicast:
        for other in repository.preparing.values():
            hosts |= _lacking(ledger, other, image)
    transfer = Transfer(image, size, hosts if repository.multicast else first_hosts(hosts, 1))
    repository.send(transfer, ledger.now)
    ledger.outcome.transfers.append(transfer)
    ledger.outcome.decisions.append(
        (lease.id, f"sending its image to {phrases.counted(transfer.hosts.bit_count(), 'host')}")
    )


def _lacking(ledger: Ledger, lease: Lease, image: str) -> HostSet:
    lacking = ledger.repository.lacking(lease.request, lease.slot.placement if lease.slot else ())
    return sum(each.hosts for each in lacking if each.image == image)
