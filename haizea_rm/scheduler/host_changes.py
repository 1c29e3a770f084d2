"""Following the hosts as they come, go, change and fail."""

from collections.abc import Iterable

from haizea_rm.model.hosts import Host, HostSet, host_ids, host_set
from haizea_rm.model.notices import Notice
from haizea_rm.model.placement import only_on
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import ABOUT_TO_BEGIN, State
from haizea_rm.scheduler import host_loss, lending, lifecycle, promises, wording
from haizea_rm.scheduler.ledger import GRACE, Ledger
from haizea_rm.scheduler.seating import claim
from haizea_rm.scheduler.slot_table import Hold


def change_hosts(ledger: Ledger, hosts: Iterable[Host]) -> None:
    before = ledger.site.hosts
    ledger.use_hosts(hosts)
    after = ledger.site.hosts
    changed = host_set(host_id for host_id, host in before.items() if after.get(host_id) != host)
    host_loss.write_off(ledger, changed, before)

    altered = host_set(
        host_id
        for host_id in host_ids(changed)
        if host_id not in after or _equipment(after[host_id]) != _equipment(before[host_id])
    )
    unbegun = [
        hold
        for hold in ledger.table.holds.values()
        if hold.hosts & changed and hold.lease.state in ABOUT_TO_BEGIN
    ]
    touched = [hold for hold in unbegun if not hold.lease.request.hosts]
    touched.sort(key=lambda hold: (hold.lease.request.type is LeaseType.BEST_EFFORT, hold.lease.id))
    for hold in touched:
        ledger.table.lift(hold.lease.id)
    displaced = [hold for hold in touched if hold.lease.at_risk or not _keep(ledger, hold)]
    newly = {hold.lease.id: hold.lease for hold in displaced if not hold.lease.at_risk}
    for hold in displaced:
        _displace(ledger, hold, altered, host_loss.what_happened(hold.hosts & changed, before, after))
    promises.heal(ledger, newly)
    for lease in newly.values():
        if lease.at_risk:
            ledger.notify(lease, Notice.AT_RISK)
            ledger.record(lease, f"at risk: {lease.reason}")
    for host_id in host_ids(altered & ledger.site.lending):
        lending.take_back(ledger, host_id)
    ledger.retry_troubled()


def _equipment(host: Host) -> object:
    return host.capacity, host.tags, host.lends


def _keep(ledger: Ledger, hold: Hold) -> bool:
    """Put the hold back on the same hosts, if they will still do."""
    need = ledger.site.need_of(hold.lease)
    if any(hosts & ~need[role][0].hosts for role, _, hosts in hold.slot.placement):
        return False
    kept = claim(ledger.draft(overdue_by=GRACE), hold, max(hold.begin, ledger.now), moves=0)
    if kept:
        ledger.table.put(hold)
    return kept


def _displace(ledger: Ledger, hold: Hold, altered: HostSet, cause: str) -> None:
    """A promise keeps its claim on the hosts that it had, so that nothing takes them while one is away."""
    lease = hold.lease
    if lease.request.type is LeaseType.BEST_EFFORT:
        lifecycle.requeue(ledger, lease, cause)
        return
    if lease.state is State.PREPARING:
        lease.become(State.SCHEDULED, ledger.now)
    if not lease.at_risk:
        impossible = wording.why_impossible(ledger.site, lease.request)
        lease.reason = f"{cause}, and {impossible or 'no other hosts were free'}"
    lease.slot, lease.at_risk = hold.slot._replace(placement=only_on(hold.slot.placement, ~altered)), True
    ledger.record(lease)
