"""Turns the scheduler's actions, which are per lease, into a driver's calls, which are per VM."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from twisted.internet.defer import Deferred

from haizea_rm.drivers.calls import Calls, failure_of, together
from haizea_rm.drivers.group import Group
from haizea_rm.drivers.interface import Driver, Guest
from haizea_rm.model.actions import Action, ActionKind
from haizea_rm.model.events import ActionDone, ActionFailed
from haizea_rm.model.hosts import Host, HostSet
from haizea_rm.model.placement import Vm

log = logging.getLogger(__name__)

RETRIED = (ActionKind.STOP, ActionKind.REMOVE)  # until they succeed; each new cause of failure is reported
FIRST_RETRY = 1  # seconds; the wait doubles after each failure
LONGEST_RETRY = 4

_WITH_GROUP = (ActionKind.START, ActionKind.RESUME)


@dataclass(slots=True)
class _Work:
    """A lease's start, suspension, migration or resumption in flight."""

    group: Group | None = None
    calls: dict[int, list[Deferred[str]]] = field(default_factory=dict)  # by VM id: who awaits its call
    dropped: set[int] = field(default_factory=set)  # VMs that have ended or are being stopped
    failure: str = ""
    failed_on: HostSet = 0

    def wants(self, vm: Vm) -> bool:
        return not self.failure and vm.id not in self.dropped

    def call_in_flight(self, vm: Vm) -> Deferred[str] | None:
        if vm.id not in self.calls:
            return None
        self.calls[vm.id].append(Deferred())
        return self.calls[vm.id][-1]


class Enactor:
    def __init__(
        self, driver: Driver, calls: Calls, report: Callable[[ActionDone | ActionFailed], None]
    ) -> None:
        """`report` may be called before `enact` returns."""
        # If set, it is awaited before a host is given a VM to run, and raises if the host is not fit for it.
        self.clearance: Callable[[Host], Awaitable[None]] | None = None
        self._driver = driver
        self._calls = calls
        self._report = report
        self._work: dict[int, _Work] = {}  # by lease id

    def enact(self, action: Action) -> None:
        Deferred.fromCoroutine(self._end(action) if action.kind in RETRIED else self._change(action))

    def drop(self, lease_id: int, vms: Iterable[Vm]) -> None:
        """The lease's action in flight skips their turns, and does not fail for them."""
        if work := self._work.get(lease_id):
            work.dropped.update(vm.id for vm in vms)

    async def _change(self, action: Action) -> None:
        group = Group(action, self._calls.hosts) if action.kind in _WITH_GROUP else None
        work = self._work[action.lease_id] = _Work(group)
        turns: dict[int, list[Vm]] = defaultdict(list)
        for vm in action.vms:
            # VMs boot side by side, but share their host's disk and network to save, move and restore.
            turns[vm.id if action.kind is ActionKind.START else vm.host].append(vm)
        await together(self._take_turns(action, vms, work) for vms in turns.values())
        if self._work.get(action.lease_id) is work:
            del self._work[action.lease_id]
        failed = ActionFailed(action, work.failure, work.failed_on)
        self._report(failed if work.failure else ActionDone(action))

    async def _take_turns(self, action: Action, vms: list[Vm], work: _Work) -> None:
        for vm in filter(work.wants, vms):
            attempt = partial(self._attempt, action, vm, work)
            failure = await self._calls.insist(attempt, _places(vm), partial(work.wants, vm))
            if failure and vm.id not in work.dropped:
                work.failure = work.failure or self._describe(action.kind, vm, failure)
                work.failed_on |= 1 << vm.host

    async def _attempt(self, action: Action, vm: Vm, work: _Work) -> str:
        guest, failure = self._guest(action, vm, work.group), ""
        if self.clearance and action.kind is not ActionKind.SUSPEND:
            failure = await self._calls.attempt(partial(self.clearance, guest.host), _places(vm))
        if not failure and vm.id not in work.dropped:
            work.calls[vm.id] = []
            call = partial(getattr(self._driver, action.kind), guest)
            failure = await self._calls.attempt(call, _places(vm))
            for waiter in work.calls.pop(vm.id):
                waiter.callback(failure)
        if failure and vm.id not in work.dropped:
            log.warning("%s did not %s: %s", guest, action.kind, failure)
        return failure

    async def _end(self, action: Action) -> None:
        work = self._work.get(action.lease_id) or _Work()
        self.drop(action.lease_id, action.vms)
        for vm in action.vms:
            for host_id in filter(self._calls.is_down, _places(vm)):
                Deferred.fromCoroutine(self._stop_unawaited(self._guest(action, Vm(vm.id, vm.role, host_id))))
        await together(self._stop_for_good(action, vm, work) for vm in action.vms)
        self._report(ActionDone(action))

    async def _stop_unawaited(self, guest: Guest) -> None:
        """A host that is down, or has left the site, may answer all the same."""
        if failure := await failure_of(partial(self._driver.stop, guest)):
            log.warning("%s may be left there until the host returns: %s", guest, failure)

    async def _stop_for_good(self, action: Action, vm: Vm, work: _Work) -> None:
        delay, reported = FIRST_RETRY, ""
        while places := [host_id for host_id in _places(vm) if not self._calls.is_down(host_id)]:
            reachable = Vm(vm.id, vm.role, *places)
            guest = self._guest(action, reachable)
            overtaken = work.call_in_flight(vm)
            failure = await self._calls.attempt(partial(self._driver.stop, guest), places)
            if overtaken is not None and not await overtaken:
                continue  # it succeeded, perhaps after the stop had found nothing to remove
            if not failure:
                return
            if failure != reported and not any(map(self._calls.is_down, places)):
                reported = failure
                log.warning("%s did not stop, and is tried until it does: %s", guest, failure)
                self._report(ActionFailed(action, self._describe("stop", reachable, failure), 1 << places[0]))
            await self._calls.pause(delay, places)
            delay = min(2 * delay, LONGEST_RETRY)

    def _guest(self, action: Action, vm: Vm, group: Group | None = None) -> Guest:
        hosts, request = self._calls.hosts, action.request
        role, source = request.roles[vm.role], hosts.get(vm.source)
        return Guest(
            *(action.lease_id, vm.id, role, hosts[vm.host], request, source),
            *(action.keep_disk, action.hurry, group, action.urgent, action.booked),
        )

    def _describe(self, verb: str, vm: Vm, cause: str) -> str:
        return f"VM {vm.id} on {self._calls.hosts[vm.host].name} did not {verb}: {cause}"


def _places(vm: Vm) -> tuple[int, ...]:
    return (vm.host, vm.source) if vm.source else (vm.host,)
