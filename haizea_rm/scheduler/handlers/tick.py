"""Dealing with what falls due."""

from collections import deque

from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.notices import Notice
from haizea_rm.model.states import ABOUT_TO_BEGIN, State
from haizea_rm.scheduler.handlers import slot_start
from haizea_rm.scheduler.lifecycle import transitions
from haizea_rm.scheduler.state.scheduler_state import Ledger


def tick(ledger: Ledger) -> None:
    if ledger.review_at is not None and ledger.review_at <= ledger.now:
        ledger.review_at, ledger.stirred = None, True
    if not (ledger.timers.any_due(ledger.now) or ledger.lapses.any_due(ledger.now)):
        return
    for lease_id in ledger.lapses.pop_due(ledger.now):
        transitions.finish(ledger, ledger.leases[lease_id], State.CANCELLED, "its hold lapsed unconfirmed")
    beginning: deque[Lease] = deque()
    while (due := [ledger.leases[lease_id] for lease_id in ledger.timers.pop_due(ledger.now)]) or beginning:
        # Ends first, even those that a beginning brought forward: the next must see which VMs are to leave.
        for lease in due:
            if lease.state in ABOUT_TO_BEGIN:
                beginning.append(lease)
            else:
                _warn(ledger, lease)
                transitions.advance(ledger, lease)
        if not due:
            lease = beginning.popleft()
            if lease.state in ABOUT_TO_BEGIN and lease.slot and lease.slot.begin <= ledger.now:
                slot_start.begin(ledger, lease, lease.slot)


def _warn(ledger: Ledger, lease: Lease) -> None:
    time = ledger.warning_time(lease)
    if lease.slot and time is not None and time <= ledger.now < lease.slot.stop:
        lease.warned = lease.slot.stop
        ledger.notify(lease, Notice.ENDING)
