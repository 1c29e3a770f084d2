"""Turns the scheduler's actions, which are per lease, into a driver's calls, which are per VM."""

import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import deferLater

from haizea_rm.drivers.interface import Driver, DriverError, Guest
from haizea_rm.model.actions import Action, ActionKind
from haizea_rm.model.events import ActionDone, ActionFailed
from haizea_rm.model.hosts import Host
from haizea_rm.model.placement import Vm

log = logging.getLogger(__name__)

RETRIED = (ActionKind.STOP, ActionKind.REMOVE)  # until they succeed; each failure is reported
FIRST_RETRY = 1  # seconds; the wait doubles after each failure
LONGEST_RETRY = 30


@dataclass(slots=True)
class _Work:
    """A lease's start, suspension, migration or resumption in flight."""

    calls: dict[int, list[Deferred[str]]] = field(default_factory=dict)  # by VM id: who awaits its call
    dropped: set[int] = field(default_factory=set)  # VMs being stopped: their turn and failure do not count
    failure: str = ""

    def call_in_flight(self, vm: Vm) -> Deferred[str] | None:
        if vm.id not in self.calls:
            return None
        self.calls[vm.id].append(Deferred())
        return self.calls[vm.id][-1]


class Enactor:
    def __init__(
        self,
        driver: Driver,
        clock: IReactorTime,
        hosts: Mapping[int, Host],
        report: Callable[[ActionDone | ActionFailed], None],
    ) -> None:
        """`hosts` must hold every host that has a VM. `report` may be called before `enact` returns."""
        self._driver = driver
        self._clock = clock
        self._hosts = hosts
        self._report = report
        self._work: dict[int, _Work] = {}  # by lease id

    def enact(self, action: Action) -> None:
        Deferred.fromCoroutine(self._end(action) if action.kind in RETRIED else self._change(action))

    async def _change(self, action: Action) -> None:
        work = self._work[action.lease_id] = _Work()
        turns: dict[int, list[Vm]] = defaultdict(list)
        for vm in action.vms:
            # VMs boot side by side, but share their host's disk and network to save, move and restore.
            turns[vm.id if action.kind is ActionKind.START else vm.host].append(vm)
        await _together(self._take_turns(action, vms, work) for vms in turns.values())
        if self._work.get(action.lease_id) is work:
            del self._work[action.lease_id]
        self._report(ActionFailed(action, work.failure) if work.failure else ActionDone(action))

    async def _take_turns(self, action: Action, vms: list[Vm], work: _Work) -> None:
        for vm in vms:
            if work.failure or vm.id in work.dropped:
                continue
            work.calls[vm.id] = []
            failure = await self._call(action.kind, action, vm)
            for waiter in work.calls.pop(vm.id):
                waiter.callback(failure)
            if vm.id not in work.dropped:
                work.failure = work.failure or failure

    async def _end(self, action: Action) -> None:
        work = self._work.get(action.lease_id) or _Work()
        work.dropped.update(vm.id for vm in action.vms)
        remaining, delay = action.vms, FIRST_RETRY
        while True:
            failures = await _together(self._stop(action, vm, work) for vm in remaining)
            remaining = tuple(vm for vm, failure in zip(remaining, failures, strict=True) if failure)
            if not remaining:
                break
            self._report(ActionFailed(action, next(filter(None, failures))))
            await deferLater(self._clock, delay)
            delay = min(2 * delay, LONGEST_RETRY)
        self._report(ActionDone(action))

    async def _stop(self, action: Action, vm: Vm, work: _Work) -> str:
        overtaken = work.call_in_flight(vm)
        failure = await self._call(ActionKind.STOP, action, vm)
        if overtaken is not None and not await overtaken:
            # It succeeded, perhaps after the stop had found nothing to remove.
            failure = await self._call(ActionKind.STOP, action, vm)
        return failure

    async def _call(self, kind: ActionKind, action: Action, vm: Vm) -> str:
        """The cause of the failure, or nothing."""
        host, source = self._hosts[vm.host], self._hosts.get(vm.source)
        guest = Guest(action.lease_id, vm.id, action.request.roles[vm.role], host, action.request, source)
        try:
            await getattr(self._driver, kind)(guest)
        except Exception as error:
            cause = str(error) or type(error).__name__
            log.warning("%s did not %s: %s", guest, kind, cause, exc_info=not isinstance(error, DriverError))
            return f"VM {vm.id} on {host.name} did not {kind}: {cause}"
        return ""


def _together(coroutines: Iterable[Coroutine[Any, Any, Any]]) -> Deferred[list[Any]]:
    return gatherResults([Deferred.fromCoroutine(coroutine) for coroutine in coroutines])
