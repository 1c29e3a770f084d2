"""Finding a promise its place. Nothing here changes anything: the answer is a draft to apply, or None."""

from dataclasses import replace
from itertools import islice

from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.request import END_OF_TIME
from haizea_rm.scheduler.draft import Draft
from haizea_rm.scheduler.ledger import GRACE, Ledger
from haizea_rm.scheduler.preemption import Victim, cut_short, make_room, possible_victims
from haizea_rm.scheduler.reshuffling import seat_promise
from haizea_rm.scheduler.seating import unseated

_CLOSE_LOOKS = 12  # moments at which shared hosts get the full search, before counting says where to look
_MAX_TURNS = 50  # between a time when hosts are free and a time when the image can be there


def admit(ledger: Ledger, lease: Lease) -> Draft | None:
    if lease.request.start is None:
        return _admit_at_once(ledger, lease)
    return _admit_at(ledger, lease, lease.request.start)


def find_hosts(ledger: Ledger, lease: Lease, start: int) -> Draft | None:
    """Whether or not its image can reach them in time."""
    slot = ledger.timing.promised(lease.request, start)
    if slot.begin < ledger.now or slot.end > END_OF_TIME:
        return None
    draft = ledger.draft(overdue_by=GRACE)
    promise = replace(unseated(lease, slot, movable=True), hosts=ledger.repository.holders(lease.request))
    return draft if make_room(draft, ledger.timing, promise, ledger.site.need(lease.request)) else None


def earliest_start(ledger: Ledger, lease: Lease, not_before: int) -> int | None:
    """The first start from then on at which the lease could be booked as a reservation."""
    repository, boot = ledger.repository, ledger.timing.overheads.boot
    since = max(not_before - boot, ledger.now)
    ledger.budget.renew()
    for _ in range(_MAX_TURNS):
        draft = _earliest_hosts(ledger, lease, since)
        if draft is None or not (hold := draft.hold_of(lease.id)):
            return None
        if _image_arrives(ledger, lease, draft):
            return hold.slot.start
        since = repository.earliest(
            repository.delivery(lease, hold.slot.placement, hold.begin + 1), ledger.now
        )
    return None


def rehouse(ledger: Ledger, lease: Lease, slot: Slot) -> Draft | None:
    """Other hosts for a promise that has lost its own: on time, or once work in the way is saved."""
    timing, need = ledger.timing, ledger.site.need_of(lease)
    first = max(slot.begin, ledger.now)
    ledger.budget.renew()
    preferred = hosts_of(slot.placement) | ledger.repository.holders(lease.request)
    for begin in sorted({first, max([first, *(victim.clear for victim in _victims_from(ledger, first))])}):
        start = max(slot.start, begin + timing.overheads.boot)
        if start >= slot.stop:
            break
        draft = ledger.draft(overdue_by=GRACE, barred_until=begin if slot.begin <= ledger.now else None)
        draft.lift(lease.id)
        promise = unseated(lease, Slot(begin, start, slot.stop, slot.end, ()), movable=True)
        if make_room(draft, timing, replace(promise, hosts=preferred), need):
            return draft
    return None


def _admit_at(ledger: Ledger, lease: Lease, start: int) -> Draft | None:
    draft = find_hosts(ledger, lease, start)
    return draft if draft and _image_arrives(ledger, lease, draft) else None


def _admit_at_once(ledger: Ledger, lease: Lease) -> Draft | None:
    """Now, or once work in its way is saved and its image is there. It waits for no promise."""
    timing, repository, now, boot = ledger.timing, ledger.repository, ledger.now, ledger.timing.overheads.boot
    if draft := _admit_at(ledger, lease, now + boot):
        return draft
    draft = ledger.draft(overdue_by=GRACE)
    clearing = {victim.hold.lease.id: victim.clear for victim in _victims_from(ledger, now)}
    for hold in draft.overlapping(now, now + 1):
        if hold.lease.vms and hold.slot.stop <= now:
            clearing[hold.lease.id] = hold.end
    for lease_id in clearing:
        draft.lift(lease_id)
    promise = unseated(lease, timing.promised(lease.request, now + boot), movable=True)
    if not seat_promise(draft, promise, ledger.site.need(lease.request)):
        return None
    latest = max(clearing.values(), default=now)
    if repository.serves(lease.request):
        latest = repository.earliest(repository.worst_case(lease, latest), now)
    start = earliest_start(ledger, lease, now)
    ledger.budget.renew()
    return _admit_at(ledger, lease, start) if start is not None and start - boot <= latest else None


def _image_arrives(ledger: Ledger, lease: Lease, draft: Draft) -> bool:
    """If there is time only because some of its hosts have the image, the draft ties it to them."""
    repository, hold = ledger.repository, draft.hold_of(lease.id)
    if hold is None or not repository.serves(lease.request):
        return True
    if repository.has_time(repository.worst_case(lease, hold.begin), ledger.now):
        return True
    draft.put(replace(hold, movable=False))
    placement = hold.slot.placement
    return not repository.lacking(lease.request, placement) or repository.has_time(
        repository.delivery(lease, placement, hold.begin), ledger.now
    )


def _earliest_hosts(ledger: Ledger, lease: Lease, since: int) -> Draft | None:
    timing, need = ledger.timing, ledger.site.need(lease.request)
    boot = timing.overheads.boot
    cleared = cut_short(ledger.draft(overdue_by=GRACE), timing, _victims_from(ledger, since), since)
    length = boot + lease.request.duration + timing.overheads.shutdown
    for counted in cleared.openings(need, since, length):
        if draft := find_hosts(ledger, lease, counted + boot):
            # Counting sees promises where they are now: repacked, they may leave room sooner.
            moments = [time for time, _ in islice(cleared.timeline(since), _CLOSE_LOOKS) if time < counted]
            looks = (find_hosts(ledger, lease, time + boot) for time in moments if not ledger.budget.spent)
            return next(filter(None, looks), draft)
    return None


def _victims_from(ledger: Ledger, time: int) -> list[Victim]:
    """All the work that could give way to something that begins then or later."""
    holds = [ledger.table.holds[lease_id] for lease_id in ledger.preemptible]
    return possible_victims(ledger.timing, [hold for hold in holds if hold.end > time], ledger.now)
