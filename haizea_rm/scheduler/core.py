"""The scheduler: events in, changes and actions out. It reads no clock and does no I/O."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import or_

from haizea_rm.model.actions import Action, ActionKind
from haizea_rm.model.errors import ConflictError, NotFoundError
from haizea_rm.model.events import (
    ActionDone,
    ActionFailed,
    Cancel,
    Event,
    HostsChanged,
    ImagesFound,
    Outcome,
    QueuePass,
    Submit,
    Tick,
    TransferEnded,
    VmEnded,
)
from haizea_rm.model.hosts import Host, HostSet
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.request import LeaseType, Request
from haizea_rm.model.settings import Imaging, Overheads, Policy
from haizea_rm.model.states import ABOUT_TO_BEGIN, WAITING, State
from haizea_rm.model.verdict import Verdict
from haizea_rm.scheduler import lifecycle, promises, recovery, staging, wording
from haizea_rm.scheduler.admission import admit
from haizea_rm.scheduler.backfill import QueueWalk
from haizea_rm.scheduler.forecast import Forecast
from haizea_rm.scheduler.host_changes import change_hosts
from haizea_rm.scheduler.ledger import Ledger
from haizea_rm.scheduler.packing import fits_idle_site
from haizea_rm.scheduler.refusal import refusal


class Scheduler:
    def __init__(
        self,
        hosts: Iterable[Host],
        policy: Policy,
        overheads: Overheads,
        show_time: Callable[[int], str],
        leases: Iterable[Lease] = (),
        imaging: Imaging = Imaging(),  # noqa: B008 - a tuple
    ) -> None:
        """`leases` are the live ones of an earlier run, and `hosts` as they were then."""
        self.ledger = Ledger(hosts, policy, overheads, show_time, leases, imaging)

    @property
    def leases(self) -> Mapping[int, Lease]:
        """The live leases, in the order of their ids."""
        return self.ledger.leases

    @property
    def hosts(self) -> Mapping[int, Host]:
        return self.ledger.site.hosts

    @property
    def next_wake(self) -> int | None:
        """When to send a Tick."""
        wake, repository = self.ledger.timers.first(), self.ledger.repository
        if repository.enabled and (start := repository.next_start()) is not None:
            return start if wake is None else min(start, wake)
        return wake

    @property
    def wants_pass(self) -> bool:
        """Whether to send a QueuePass."""
        ledger = self.ledger
        return ledger.stirred and bool(ledger.line or ledger.troubled)

    def queue(self) -> list[Lease]:
        return [waiter.lease for waiter in self.ledger.line if waiter.lease.state in WAITING]

    def preparing(self) -> Iterable[Lease]:
        """The leases that wait for images to reach their hosts."""
        return self.ledger.repository.preparing.values()

    def suspendable(self, request: Request) -> bool:
        return self.ledger.timing.suspendable(request)

    def next_beginning(self, after: int) -> int | None:
        """When the next slot after that time begins."""
        return self.ledger.table.next_beginning(after)

    def hosts_due(self, after: int, until: int) -> HostSet:
        """The hosts of the slots that begin in that time, `until` included."""
        holds = self.ledger.table.beginning(after + 1, until + 1)
        return reduce(or_, (hold.hosts for hold in holds), 0)

    def unconfirmed_actions(self) -> list[Action]:
        return [lifecycle.unconfirmed(lease) for lease in self.ledger.in_flight.values()]

    def check(self, request: Request, now: int) -> Verdict:
        ledger = self._at(now)
        lease = Lease(0, request, now)
        if request.type is LeaseType.BEST_EFFORT:
            fits = fits_idle_site(ledger.site, ledger.site.need(request))
        else:
            fits = admit(ledger, lease) is not None
        return Verdict(True) if fits else refusal(ledger, lease)

    def forecast(self, now: int) -> Forecast:
        return Forecast(self._at(now))

    def handle(self, event: Event, now: int) -> Outcome:
        """Raises a HaizeaError only before it has changed anything."""
        ledger = self._at(now)
        match event:
            case ActionDone(action):
                self._confirm(action)
            case QueuePass():
                self._tick()
                self._pass()
            case Tick():
                self._tick()
            case Submit(lease_id, request):
                self._submit(Lease(lease_id, request, now))
            case VmEnded(lease_id, vm_id, crash):
                self._end_vms(self._lease(lease_id), vm_id, crash)
            case Cancel(lease_id):
                self._cancel(self._lease(lease_id))
            case ActionFailed(action, cause, failed):
                if lease := self._awaiting(action):
                    recovery.action_failed(ledger, lease, action, cause, failed)
            case TransferEnded(transfer, failure):
                staging.transfer_ended(ledger, transfer, failure)
            case ImagesFound(host_id, images):
                ledger.repository.found(host_id, images)
            case HostsChanged(hosts):
                change_hosts(ledger, hosts)
        if ledger.repository.enabled:
            staging.keep_going(ledger)
        outcome, ledger.outcome = ledger.outcome, Outcome()
        return outcome

    def _at(self, now: int) -> Ledger:
        ledger = self.ledger
        ledger.budget.renew()
        step_back, ledger.now = ledger.now - now, now
        if step_back > 0:
            for hold in list(ledger.table.holds.values()):
                if hold.lease.vms:
                    hold.lease.since = min(hold.lease.since, now)
                    hold.lease.slot = _stepped_back(hold.lease, hold.slot, step_back, now)
                    ledger.record(hold.lease)
            ledger.stirred = True
        return ledger

    def _lease(self, lease_id: int) -> Lease:
        if lease_id not in self.leases:
            raise NotFoundError(f"there is no unfinished lease {lease_id}")
        return self.leases[lease_id]

    def _awaiting(self, action: Action) -> Lease | None:
        """The action's lease, unless the action has been superseded or answered before."""
        lease = self.ledger.in_flight.get(action.lease_id)
        if lease is None:
            return None
        if action.kind is ActionKind.REMOVE:
            return lease if not set(action.vms).isdisjoint(lease.leaving) else None
        return lease if lease.action is action.kind and lease.serial == action.serial else None

    def _confirm(self, action: Action) -> None:
        lease = self._awaiting(action)
        if lease and action.kind is ActionKind.STOP and lease.state is State.READY:
            recovery.try_elsewhere(self.ledger, lease)
        elif lease:
            lifecycle.action_done(self.ledger, lease, action)

    def _submit(self, lease: Lease) -> None:
        ledger, request = self.ledger, lease.request
        what = f"{request.type.value}, {wording.counted(request.numnodes, 'VM')} for {request.duration} s"
        lease.become(State.PENDING, ledger.now)
        if request.type is LeaseType.BEST_EFFORT:
            if not fits_idle_site(ledger.site, ledger.site.need(request)):
                raise ConflictError(refusal(ledger, lease).reason)
            lease.become(State.QUEUED, ledger.now)
            ledger.record(lease, f"queued: {what}")
        else:
            draft = admit(ledger, lease)
            if draft is None:
                raise ConflictError(refusal(ledger, lease).reason)
            lease.become(State.SCHEDULED, ledger.now)
            lifecycle.apply(ledger, draft)
            start = ledger.table.holds[lease.id].slot.start
            ledger.outcome.decisions.insert(0, (lease.id, f"accepted: {what} from {ledger.show_time(start)}"))
        ledger.stirred = True

    def _cancel(self, lease: Lease) -> None:
        if not lease.finished:
            lifecycle.finish(self.ledger, lease, State.CANCELLED, "cancelled on request")
        elif lease.state is not State.CANCELLED:
            raise ConflictError(f"lease {lease.id} has already finished: it is {lease.state.label}")

    def _end_vms(self, lease: Lease, vm_id: int | None, crash: str) -> None:
        if vm_id is not None and not 1 <= vm_id <= lease.request.numnodes:
            raise NotFoundError(f"lease {lease.id} has no VM {vm_id}")
        if lease.state in (State.QUEUED, *ABOUT_TO_BEGIN) or (lease.state is State.READY and not crash):
            raise ConflictError(f"lease {lease.id} is {lease.state.label}: its VMs have not started")
        if not lease.finished:
            recovery.end_vms(self.ledger, lease, vm_id, crash)

    def _tick(self) -> None:
        ledger = self.ledger
        while due := [ledger.leases[lease_id] for lease_id in ledger.timers.pop_due(ledger.now)]:
            # Ends first: a beginning must see which VMs are still to leave.
            for lease in due:
                if lease.state not in ABOUT_TO_BEGIN:
                    lifecycle.advance(ledger, lease)
            for lease in due:
                if lease.state in ABOUT_TO_BEGIN and lease.slot and lease.slot.begin <= ledger.now:
                    promises.begin(ledger, lease, lease.slot)

    def _pass(self) -> None:
        ledger = self.ledger
        if ledger.freed:
            promises.heal(ledger)
            self._tick()
        walk = QueueWalk(ledger)
        walk.walk()
        if walk.gains:
            lifecycle.apply(ledger, walk.draft)
        ledger.stirred, ledger.freed = walk.unfinished, False


def _stepped_back(lease: Lease, slot: Slot, seconds: int, now: int) -> Slot:
    """A slot in use, after the clock was set back: a reservation keeps its end, other work its duration."""
    if lease.request.type is LeaseType.RESERVATION and not lease.finished:
        start = min(slot.start, now) if lease.state is State.ACTIVE else slot.start
        return slot._replace(begin=min(slot.begin, now), start=start)
    begin, start, stop, end = (time - seconds for time in slot[:4])
    return Slot(begin, start, stop, end, slot.placement, slot.cut, max(slot.granted - seconds, 0))
