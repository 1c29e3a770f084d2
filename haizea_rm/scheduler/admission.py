"""Finding a promise its place. Each function returns a draft to apply, or None, and changes nothing."""

from dataclasses import replace
from itertools import islice

from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import hosts_of
from haizea_rm.model.request import END_OF_TIME
from haizea_rm.scheduler.draft import Draft
from haizea_rm.scheduler.ledger import GRACE, Ledger
from haizea_rm.scheduler.preemption import cut_short, make_room, possible_victims
from haizea_rm.scheduler.reshuffling import seat_promise
from haizea_rm.scheduler.seating import unseated

_CLOSE_LOOKS = 12  # moments at which shared hosts get the full search, before counting says where to look


def admit(ledger: Ledger, lease: Lease) -> Draft | None:
    if lease.request.start is None:
        return _admit_at_once(ledger, lease)
    return admit_at(ledger, lease, lease.request.start)


def admit_at(ledger: Ledger, lease: Lease, start: int) -> Draft | None:
    slot = ledger.timing.promised(lease.request, start)
    if slot.begin < ledger.now or slot.end > END_OF_TIME:
        return None
    draft = ledger.draft(overdue_by=GRACE)
    promise = unseated(lease, slot, movable=True)
    return draft if make_room(draft, ledger.timing, promise, ledger.site.need(lease.request)) else None


def earliest_start(ledger: Ledger, lease: Lease, not_before: int) -> int | None:
    """The first start from then on at which the lease could be booked as a reservation."""
    timing, need = ledger.timing, ledger.site.need(lease.request)
    boot = timing.overheads.boot
    since = max(not_before - boot, ledger.now)
    draft = ledger.draft(overdue_by=GRACE)
    draft = cut_short(draft, timing, possible_victims(draft, timing, since, since + 1), since)

    def fits(begin: int) -> bool:
        promise = unseated(lease, timing.promised(lease.request, begin + boot), movable=True)
        return seat_promise(draft.fork(), promise, need)

    length = boot + lease.request.duration + timing.overheads.shutdown
    counted = next(filter(fits, draft.openings(need, since, length)), None)
    if counted is None:
        return None
    # Counting sees promises where they are now: repacked, they may leave room sooner.
    moments = [time for time, _ in islice(draft.timeline(since), _CLOSE_LOOKS) if time < counted]
    return next(filter(fits, moments), counted) + boot


def rehouse(ledger: Ledger, lease: Lease, slot: Slot) -> Draft | None:
    """Other hosts for a promise that has lost its own: on time, or once work in the way is saved."""
    timing, need = ledger.timing, ledger.site.need(lease.request)
    first = max(slot.begin, ledger.now)
    victims = possible_victims(ledger.draft(overdue_by=GRACE), timing, first, first + 1)
    for begin in sorted({first, max([first, *(victim.clear for victim in victims)])}):
        start = max(slot.start, begin + timing.overheads.boot)
        if start >= slot.stop:
            break
        draft = ledger.draft(overdue_by=GRACE, barred_until=begin if slot.begin <= ledger.now else None)
        draft.lift(lease.id)
        promise = unseated(lease, Slot(begin, start, slot.stop, slot.end, ()), movable=True)
        if make_room(draft, timing, replace(promise, hosts=hosts_of(slot.placement)), need):
            return draft
    return None


def _admit_at_once(ledger: Ledger, lease: Lease) -> Draft | None:
    """Now, or once work in its way is saved and stopping VMs are gone. It waits for no promise."""
    timing, now, boot = ledger.timing, ledger.now, ledger.timing.overheads.boot
    if draft := admit_at(ledger, lease, now + boot):
        return draft
    draft = ledger.draft(overdue_by=GRACE)
    clearing = {
        victim.hold.lease.id: victim.clear for victim in possible_victims(draft, timing, now, now + 1)
    }
    for hold in draft.overlapping(now, now + 1):
        if not hold.movable and hold.slot.stop <= now:
            clearing[hold.lease.id] = hold.end
    for lease_id in clearing:
        draft.lift(lease_id)
    promise = unseated(lease, timing.promised(lease.request, now + boot), movable=True)
    if not clearing or not seat_promise(draft, promise, ledger.site.need(lease.request)):
        return None
    start = earliest_start(ledger, lease, now)
    if start is None or start - boot > max(clearing.values()):
        return None
    return admit_at(ledger, lease, start)
