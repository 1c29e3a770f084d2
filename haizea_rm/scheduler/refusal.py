"""Why a request does not fit, and what would."""

from bisect import bisect_left
from itertools import takewhile

from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.request import END_OF_TIME, LeaseType, Role
from haizea_rm.model.states import UNDER_WAY, State
from haizea_rm.model.verdict import Alternative, Verdict
from haizea_rm.scheduler import wording
from haizea_rm.scheduler.admission import admit, earliest_start, find_hosts
from haizea_rm.scheduler.ledger import GRACE, Ledger
from haizea_rm.scheduler.preemption import cut_short, possible_victims
from haizea_rm.scheduler.slot_table import Hold

_MAX_BLOCKERS = 1000


def refusal(ledger: Ledger, lease: Lease) -> Verdict:
    request, show_time = lease.request, ledger.show_time
    asked = ledger.now if request.start is None else request.start
    slot = ledger.timing.promised(request, request.start or ledger.now + ledger.timing.overheads.boot)
    alternatives = []
    blockers: list[int] = []
    if impossible := wording.why_impossible(ledger.site, request):
        sentences = [f"The request can never fit: {impossible}"]
    elif slot.end > END_OF_TIME:
        return Verdict(False, f"The request does not fit: it would end after {show_time(END_OF_TIME)}.")
    else:
        blockers, sentences = _obstacles(ledger, lease, slot)
        if (earliest := earliest_start(ledger, lease, asked)) is not None:
            alternatives.append(Alternative(earliest, request.numnodes))
            sentences.append(f"The earliest start that fits is {show_time(earliest)}")
    if request.type is not LeaseType.BEST_EFFORT:
        fitting = _most_that_fit(ledger, lease)
        most = sum(role.count for role in fitting)
        by_role = (
            f" ({', '.join(f'{role.count} {role.name}' for role in fitting)})"
            if most and fitting[0].name
            else ""
        )
        sentences.append(f"At the time asked, {wording.counted(most, 'VM')} would fit{by_role}")
        if most:
            alternatives.append(Alternative(asked, most))
    reason = " ".join(f"{sentence}." for sentence in sentences)
    return Verdict(False, reason, tuple(blockers[:_MAX_BLOCKERS]), tuple(alternatives))


def _obstacles(ledger: Ledger, lease: Lease, slot: Slot) -> tuple[list[int], list[str]]:
    """The promises in the way, and the story."""
    site, timing, request = ledger.site, ledger.timing, lease.request
    heading = f"The request does not fit from {ledger.show_time(slot.start)} to {ledger.show_time(slot.stop)}"
    if slot.start < ledger.now:
        return [], [f"{heading}: its start is in the past"]
    if slot.begin < ledger.now:
        return [], [f"{heading}: that leaves no time to boot, which takes {timing.overheads.boot} s"]
    if ledger.repository.serves(request) and find_hosts(ledger, lease, slot.start):
        return [], [f"{heading}: its image cannot reach the hosts in time"]
    need = site.need(request)
    draft = ledger.draft(overdue_by=GRACE)
    draft = cut_short(
        draft,
        timing,
        possible_victims(timing, draft.overlapping(slot.begin, slot.end), ledger.now),
        slot.begin,
    )
    window = takewhile(lambda step: step[0] < slot.end, draft.timeline(slot.begin))
    tight = [(time, min(room.seats(shape) - count for shape, count in need)) for time, room in window]
    tight = [(time, spare) for time, spare in tight if spare < 0]
    times = [time for time, _ in tight]

    def is_in_the_way(hold: Hold) -> bool:
        at_a_tight_time = bisect_left(times, hold.begin) < bisect_left(times, hold.end)
        return (at_a_tight_time or not times) and any(hold.hosts & shape.hosts for shape, _ in need)

    neighbours = draft.overlapping(slot.begin, slot.end)
    # Where no single instant is too full, it is the hosts' bookings over the whole time that clash.
    room = (
        draft.room_at(min(tight, key=lambda step: step[1])[0])
        if tight
        else draft.room(neighbours, slot.begin)
    )
    short = [
        wording.shortage(site, role, count, room, "booked or busy")
        for role, (shape, count) in zip(request.roles, need, strict=True)
        if room.seats(shape) < count
    ]
    sentences = [f"{heading}: {'; '.join(short) or 'its roles each fit alone, but not together'}"]
    in_the_way = sorted(
        (hold.lease for hold in neighbours if is_in_the_way(hold)), key=lambda lease: lease.id
    )
    firm = [lease.id for lease in in_the_way if not lease.request.preemptible]
    if firm:
        sentences.append(f"In the way: {wording.leases(firm)}")
    preemptible = [lease for lease in in_the_way if lease.request.preemptible]
    if unsaved := [
        lease.id for lease in preemptible if lease.state in UNDER_WAY or lease.state is State.SUSPENDING
    ]:
        sentences.append(f"There is no time to save or stop best-effort {wording.leases(unsaved)}")
    stopping = [lease.id for lease in preemptible if lease.id not in unsaved]
    if slot.begin == ledger.now:
        stopping += [hold.lease.id for hold in ledger.overdue(GRACE)]
    if stopping:
        sentences.append(f"Still on their hosts: the VMs of {wording.leases(stopping)}")
    return firm, sentences


def _most_that_fit(ledger: Ledger, lease: Lease) -> list[Role]:
    """The request's roles, each trimmed to the most VMs that fit beside those before it."""
    fitting: list[Role] = []
    ledger.budget.renew()
    for role in lease.request.roles:

        def too_many(count: int, role: Role = role) -> bool:
            request = lease.request._replace(roles=(*fitting, role._replace(count=count)))
            return admit(ledger, Lease(lease.id, request, lease.submitted)) is None

        if most := bisect_left(range(1, role.count + 1), True, key=too_many):
            fitting.append(role._replace(count=most))
    return fitting
