"""Work that has waited for hosts that lend: how much there is, and when small work must leave room for it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from haizea_rm.daemon.services.offers.amounts import NOTHING, Amounts, amounts_of, sum_of
from haizea_rm.daemon.services.offers.lender import Lender
from haizea_rm.model.hosts import HostSet, first_hosts, host_ids, host_set
from haizea_rm.model.resources import Resources
from haizea_rm.model.states import WAITING
from haizea_rm.scheduler.view import QueueEntryView, SchedulerView

PATIENCE = 10  # seconds of waiting that are no shortage yet
_MAX_CLAIMANTS = 32  # at the head of the queue


def shortages(scheduler: SchedulerView, active: HostSet, now: int) -> dict[int, Amounts]:
    """By host id. Waiting VMs are spread over the lenders that suit them, the active ones if any do."""
    wanted, lending = Counter[tuple[Resources, HostSet]](), scheduler.lending_hosts
    for entry in _long_waiting(scheduler, now):
        for index, role in enumerate(entry.lease.request.roles):
            if suitable := entry.hosts_for(index) & lending:
                wanted[role.size, suitable & active or suitable] += entry.vms_needed(index)
    short: dict[int, Amounts] = defaultdict(Counter)
    for (size, suitable), count in wanted.items():
        hosts = host_ids(first_hosts(suitable, count))
        for index, host_id in enumerate(hosts):
            short[host_id].update(amounts_of(size, len(range(index, count, len(hosts)))))
    return short


class Claim(NamedTuple):
    """A lease's, on a host that lent enough for it while other work was in the way."""

    lease_id: int
    since: int
    need: Amounts
    planless: bool = False  # no lent capacity suffices for it now, so the scheduler keeps nothing free for it

    def closes(self, lender: Lender) -> bool:
        """Whether the host takes no new work, which would be in the way again when offers return."""
        return self.planless and not self.need <= lender.amounts


def review_claims(
    claims: Mapping[int, Claim], lenders: Mapping[int, Lender], scheduler: SchedulerView, now: int
) -> dict[int, Claim]:
    """By host id. A claim lasts while its lease waits and the watermark says that offers may return."""
    entries = {each.lease.id: each for each in islice(_long_waiting(scheduler, now), _MAX_CLAIMANTS)}
    reviewed = {}
    for host_id, claim in claims.items():
        entry, lender = entries.get(claim.lease_id), lenders.get(host_id)
        if entry and entry.lease.since == claim.since and lender and claim.need <= lender.account.watermark:
            reviewed[host_id] = claim._replace(planless=not entries.pop(claim.lease_id).possible)
    if not entries:
        return reviewed
    busy = host_set(
        each for each, lender in lenders.items() if lender.account.running and each not in reviewed
    )
    for lease_id, entry in entries.items():
        need, suitable = NOTHING, busy if entry.possible else 0
        for index, role in enumerate(entry.lease.request.roles):
            need = sum_of([need, amounts_of(role.size, entry.vms_needed(index))])
            suitable &= entry.hosts_for(index)
        for host_id in host_ids(suitable):
            if need["cpu"] <= lenders[host_id].amounts["cpu"] and need <= lenders[host_id].amounts:
                reviewed[host_id] = Claim(lease_id, entry.lease.since, need)
                busy ^= 1 << host_id
                break
    return reviewed


def _long_waiting(scheduler: SchedulerView, now: int) -> Iterator[QueueEntryView]:
    for entry in scheduler.queue_entries():
        lease = entry.lease
        if lease.state in WAITING and lease.request.preemptible and now - lease.since >= PATIENCE:
            yield entry
