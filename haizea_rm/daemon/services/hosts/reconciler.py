"""Compares the leases with what hosts really have, and hears what happens there unasked.

What runs as it should is left alone, and what was not done is repeated by the engine. That leaves VMs
that have vanished or are paused, which are reported, and strays, which are destroyed or set aside.
"""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred, gatherResults

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.hosts.host_space import room_found
from haizea_rm.daemon.services.hosts.strays import Strays
from haizea_rm.daemon.services.hosts.visibility import Visibility
from haizea_rm.drivers.calls import Failure, failure_of, together
from haizea_rm.drivers.interface import Driver, DriverError, Presence, Survey, VmKey, VmSpec
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.hosts import Host, host_ids
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.messages.events import ImagesFound, VmCameUp, VmEnded, VmPaused, VmsRanOn
from haizea_rm.model.placement import Vm, hosts_of
from haizea_rm.model.states import UNDER_WAY, State

log = logging.getLogger(__name__)

EVERY = 60  # seconds between a host's surveys
AFTER_FAILURE = 10
WHILE_PAUSED = 3
FEW_VMS = 8  # a driver asks about so many on a host at once
FIRST_SURVEYS = 3  # seconds after a start for which bookings wait for them

_ARRIVING = (ActionKind.START, ActionKind.RESUME)
_VACATING = (ActionKind.STOP, ActionKind.SUSPEND)


class _ExpectedVm(NamedTuple):
    """A VM that a lease has on a host."""

    lease: Lease
    vm: Vm
    settled_at: int | None  # the lease's serial; None while the driver is at work on the VM
    departing: bool  # its run is closed, and the driver is to take it off the host


@dataclass(slots=True)
class _Account:
    """Of one host."""

    alarm: Alarm
    lease_ids: set[int] = field(default_factory=set)  # all that have VMs there, and some that had
    clear: bool = False  # of leftovers
    returned: bool = True  # it was lost, or has not been surveyed yet, and has been given no VM since
    doomed: set[VmKey] = field(default_factory=set)  # leftovers, even if their lease wants the host again
    overruns: dict[int, VmsRanOn] = field(default_factory=dict)  # by lease id, until their next call
    paused: bool = False  # it has a paused VM
    surveying: bool = False
    again: bool = False  # something happened that the survey in flight may have missed
    waiters: list[Deferred[Failure | None]] = field(default_factory=list)
    failure: Failure | None = None


class Reconciler:
    def __init__(
        self, engine: Engine, driver: Driver, clock: Any, check: Callable[..., Awaitable[bool]]
    ) -> None:
        """`check` is HealthChecks.passes."""
        self._engine = engine
        self._driver = driver
        self._clock = clock
        self._check = check
        self.visibility = Visibility(engine, clock, self._check_before_end)
        self.strays = Strays(engine)
        self._accounts: dict[int, _Account] = {}  # by host id
        self._inherited: set[tuple[int, int]] = set()  # lease id and serial of the last run's actions
        # By lease id, then VM id and host id: ends that a survey must confirm.
        self._rumours: dict[int, dict[tuple[int, int], VmEnded]] = defaultdict(dict)
        self._first_surveys: Any = None  # the timer that ends the wait for them
        self._awaiting_first: list[Deferred[None]] = []

    def start(self) -> None:
        """Nobody has watched the hosts since the daemon last ran."""
        scheduler = self._engine.scheduler
        self._inherited = {(lease.id, lease.serial) for lease in scheduler.leases.values() if lease.action}
        for host in scheduler.hosts.values():
            self.lapse(host.id, host.silence.since if host.silence else self._engine.now())
        surveys = [self.next_survey(host.id) for host in scheduler.hosts.values() if host.answers]
        self._first_surveys = self._clock.callLater(FIRST_SURVEYS, self._end_first_surveys)
        # The scheduler hears what the hosts have before the first booking is judged.
        gatherResults(surveys).addCallback(lambda _: self._engine.catch_up()).addCallback(
            lambda _: self._end_first_surveys()
        )

    def lapse(self, host_id: int, since: int) -> None:
        """Whatever happened on the host from then on may have been missed."""
        self.visibility.lapse(host_id, since)
        self._account(host_id).clear = False
        self._survey_soon(host_id)

    async def first_surveys(self) -> None:
        """Returns once every host has shown which ids it has seen, or has failed to, but soon in any case."""
        if self._first_surveys is not None:
            self._awaiting_first.append(waiter := Deferred[None]())
            await waiter

    def may_go(self, host: Host) -> bool:
        """Whether all that could be cleared from a removed host has been."""
        account = self._account(host.id)
        return host.lost or (account.clear and not (account.again or account.surveying))

    def survey_all(self) -> None:
        for host_id in self._engine.scheduler.hosts:
            self._survey_soon(host_id)

    def next_survey(self, host_id: int) -> Deferred[Failure | None]:
        """The one in flight, or else a new one."""
        account = self._account(host_id)
        account.waiters.append(waiter := Deferred[Failure | None]())
        if not account.surveying:
            account.alarm.wake_in(0)
        return waiter

    def close(self) -> None:
        self.visibility.close()
        self._end_first_surveys()
        for account in self._accounts.values():
            account.alarm.close()

    async def discard(self, key: VmKey, host: Host) -> None:
        await self._driver.discard(key, host)
        self.strays.vms[host.id].pop(key, None)
        self._survey_soon(host.id)

    # What the executor asks.

    async def clear_for(self, kind: ActionKind, spec: VmSpec) -> None:
        host, key = spec.host, (spec.lease_id, spec.vm_id)
        account = self._account(host.id)
        # Any other VM may have run unseen, which only a whole survey before the call can tell.
        fresh = kind is ActionKind.START and self._is_first_start(spec.lease_id)
        while (self.visibility.has_lapsed(host.id) and not fresh) or not (account.clear or kind in _VACATING):
            failure = await self.next_survey(host.id)
            if failure and (self.visibility.has_lapsed(host.id) or kind not in _VACATING):
                raise DriverError(failure.cause, failure.detail)
        if (overrun := account.overruns.pop(spec.lease_id, None)) and kind in _VACATING:
            self._engine.report(overrun)  # they have run on while the call waited to be tried again
        set_aside = self.strays.vms[host.id]
        if kind is ActionKind.START and set_aside.get(key) is Presence.RUNNING:
            del set_aside[key]  # the lease had started after the backup that this state comes from
        elif key in set_aside and kind is not ActionKind.STOP:
            raise DriverError("the host has a VM of that name which is set aside for an operator")

    async def answers(self, host: Host) -> bool:
        return await self._check(host.id, urgent=True)

    def is_set_aside(self, spec: VmSpec) -> bool:
        return (spec.lease_id, spec.vm_id) in self.strays.vms[spec.host.id]

    # What the engine tells.

    def host_changed(self, host: Host, before: Host | None) -> None:
        account = self._account(host.id)
        if before and before.lost and not host.lost:
            account.clear, account.returned = False, True
        if before is None or before._replace(platform=host.platform) != host:
            self._survey_soon(host.id)

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases:
            in_use = lease.hosts_in_use
            for host_id in host_ids(in_use):
                self._account(host_id).lease_ids.add(lease.id)
            for host_id in host_ids(lease.copies):
                if lease.id in self._account(host_id).lease_ids and not lease.action:
                    self._account(host_id).clear &= bool(in_use >> host_id & 1)
                    self._survey_soon(host_id)
            self._engine.outbox.executor.drop(lease.id, lease.leaving)
            if lease.action is ActionKind.STOP or not lease.vms:
                self._rumours.pop(lease.id, None)
            elif not lease.action:
                for _, host_id in self._rumours.get(lease.id, ()):
                    self._survey_soon(host_id)

    # What the driver tells.

    def reconnected(self, host: Host) -> None:
        self.lapse(host.id, self._engine.now())

    def changed(self, host: Host) -> None:
        self._survey_soon(host.id)

    def vm_ended(self, vm: VmKey, host: Host, crash: str) -> None:
        self._heard(VmEnded(*vm, crash, powered_off=not crash), vm, host)

    def vm_interrupted(self, vm: VmKey, host: Host, cause: str) -> None:
        self._heard(VmEnded(*vm, cause, interrupted=True), vm, host)

    def _heard(self, end: VmEnded, key: VmKey, host: Host) -> None:
        try:
            expected_vm = self._expected_vms(host.id).get(key)
        except UnavailableError:
            doubtful = True
        else:
            if not expected_vm or expected_vm.lease.action is ActionKind.STOP:
                return
            moving = expected_vm.lease.action is ActionKind.MOVE and bool(expected_vm.vm.source)
            if expected_vm.vm.host != host.id and not moving:
                return
            # It may be about the VM's earlier life, or about the half of a move that is given up.
            arriving = expected_vm.lease.action is ActionKind.RESUME and bool(expected_vm.vm.source)
            doubtful = moving or arriving or expected_vm.lease.state is State.READY
        if doubtful:
            self._rumours[key[0]][key[1], host.id] = end
            self._survey_soon(host.id)
        else:
            self._engine.report(end)

    def _end_first_surveys(self) -> None:
        if self._first_surveys is not None and self._first_surveys.active():
            self._first_surveys.cancel()
        self._first_surveys = None
        while self._awaiting_first:
            self._awaiting_first.pop(0).callback(None)

    def _account(self, host_id: int) -> _Account:
        if host_id not in self._accounts:
            alarm = Alarm(self._clock, lambda: Deferred.fromCoroutine(self._survey(host_id)))
            self._accounts[host_id] = _Account(alarm)
        return self._accounts[host_id]

    def _survey_soon(self, host_id: int) -> None:
        account = self._account(host_id)
        account.again = True
        account.alarm.wake_in(0)

    async def _survey(self, host_id: int) -> None:
        account, host = self._account(host_id), self._engine.hosts[host_id]
        if account.surveying:
            return
        failure: Failure | None = Failure(f"{host.name} is down")
        if not host.lost:
            account.surveying, account.again = True, False
            failure = await failure_of(partial(self._clear_and_reconcile, host, account))
            if failure and failure != account.failure:
                log.warning("%s could not be compared with its leases: %s", host.name, failure)
            account.surveying, account.failure = False, failure
            usual = WHILE_PAUSED if account.paused else EVERY + host_id % EVERY / 10  # hosts drift apart
            account.alarm.wake_in(0 if account.again else AFTER_FAILURE if failure else usual)
        if host.removed:
            self._engine.wake()
        _answer(account, failure)

    async def _clear_and_reconcile(self, host: Host, account: _Account) -> None:
        """Asking about each VM can take long, and a promise's start needs only the leftovers gone."""
        if not account.clear and len(self._expected_vms(host.id)) > FEW_VMS:
            await self._reconcile(host, account, ask=False)
            _answer(account, None)
        await self._reconcile(host, account, ask=True)

    async def _check_before_end(self, host_id: int, lease_ids: set[int]) -> None:
        async def ask() -> None:
            before = {key: each for key, each in self._expected_vms(host_id).items() if key[0] in lease_ids}
            specs = [_spec(each, host)._replace(urgent=True) for each in before.values()]
            if survey := await self._driver.survey(host, specs):
                self._judge_unchanged(before, host, survey)
            else:
                await self._check(host_id, urgent=False)

        host, began = self._engine.hosts[host_id], self._engine.now()
        if not self.visibility.has_lapsed(host_id) and await failure_of(ask):
            self.lapse(host_id, began)

    async def _reconcile(self, host: Host, account: _Account, *, ask: bool) -> None:
        before, returned, began = self._expected_vms(host.id), account.returned, self._engine.now()
        image_transfers, lapse_counts = self._engine.outbox.image_transfers, self.visibility.lapse_counts
        cache_changes, lapses = image_transfers.changes[host.id], lapse_counts[host.id]
        lapsed = ask and self.visibility.has_lapsed(host.id)
        expected = [
            each
            for each in before.values()
            if (ask and each.settled_at is not None) or (lapsed and self._may_run_unheard(each, host))
        ]
        try:
            survey = await self._driver.survey(host, [_spec(expected_vm, host) for expected_vm in expected])
        except DriverError:
            self.visibility.lapse(host.id, began)
            raise
        if self._engine.hosts[host.id].lost or account.returned != returned:
            return
        now = self._expected_vms(host.id)
        if survey:
            account.paused = bool(survey.paused)
            if ask:
                self._judge_unchanged(before, host, survey)
            if lapsed:
                self._report_overruns(account, now, survey)
            if survey.images is not None and cache_changes == image_transfers.changes[host.id]:
                self._engine.report(ImagesFound(host.id, survey.images))
            self._note_platform(host.id, survey.platform)
            expected_vms = (before | now).items()
            ours = {
                key
                for key, expected_vm in expected_vms
                if not (returned and self._is_new_arrival(expected_vm, host))
            }
            leftovers = await self._sort_strays(host, account, survey, ours)
            self._report_room(self._engine.hosts[host.id], survey, now)
        else:
            leftovers = []
        fresh = lapses == lapse_counts[host.id]
        if fresh and ask:
            self.visibility.surveyed(host.id)
        if leftovers:
            account.clear = False
            failures = await together(failure_of(partial(self._destroy, spec)) for spec in leftovers)
            if failure := next(filter(None, failures), None):
                raise DriverError(f"a leftover VM could not be destroyed: {failure.cause}", failure.detail)
        if account.returned == returned:
            account.clear, account.returned = fresh, False

    def _judge_unchanged(self, before: dict[VmKey, _ExpectedVm], host: Host, survey: Survey) -> None:
        for key, each in self._expected_vms(host.id).items():
            if each.settled_at is not None and key in before and before[key][1:] == each[1:]:
                self._judge(each, host, survey)

    def _judge(self, expected_vm: _ExpectedVm, host: Host, survey: Survey) -> None:
        lease, vm, *_ = expected_vm
        key = lease.id, vm.id
        presence = None if key in survey.foreign else survey.vms.get(key)
        rumours = self._rumours.get(lease.id, {})
        rumour = rumours.pop((vm.id, host.id), None)
        if presence is Presence.RUNNING:
            if (cause := survey.paused.get(key, "")) != dict(lease.paused).get(vm.id, ""):
                self._engine.report(VmPaused(*key, cause))
        elif presence is Presence.SAVED and lease.state not in UNDER_WAY:
            return
        elif rumour and rumour.powered_off and lease.state is State.READY:
            rumours[vm.id, host.id] = rumour  # only a lease that has begun can end in an orderly way
        elif rumour:
            self._engine.report(rumour)
        else:
            found = "it no longer runs" if presence and lease.state in UNDER_WAY else "it has vanished"
            # After a lapse, the likeliest cause is that the host went down under it.
            self._engine.report(VmEnded(*key, f"{found} on {host.name}", self.visibility.has_lapsed(host.id)))

    def _report_overruns(
        self, account: _Account, expected_vms: dict[VmKey, _ExpectedVm], survey: Survey
    ) -> None:
        running: dict[int, set[int]] = defaultdict(set)
        for key, expected_vm in expected_vms.items():
            if expected_vm.departing and survey.vms.get(key) is Presence.RUNNING and key not in survey.paused:
                running[key[0]].add(key[1])
            if key in survey.ages and expected_vm.settled_at is None and key not in survey.paused:
                self._engine.report(VmCameUp(*key, survey.ages[key]))
        account.overruns = {each: VmsRanOn(each, frozenset(vm_ids)) for each, vm_ids in running.items()}
        for overrun in account.overruns.values():
            self._engine.report(overrun)

    def _report_room(self, host: Host, survey: Survey, expected_vms: dict[VmKey, _ExpectedVm]) -> None:
        memory = {key: each.lease.request.roles[each.vm.role].size.mem for key, each in expected_vms.items()}
        leases = self._engine.scheduler.leases
        # In a restored state a promise may have yet to take over its own VM, which must not keep it out.
        set_aside = [
            key
            for key in self.strays.vms[host.id]
            if key in survey.foreign or not _holds_host(leases.get(key[0]), host)
        ]
        self._engine.report(room_found(host, survey, memory, set_aside))

    def _note_platform(self, host_id: int, platform: str) -> None:
        if (host := self._engine.hosts[host_id]).platform != platform:
            with suppress(UnavailableError):  # the next survey tries again
                self._engine.change_hosts([host._replace(platform=platform)])

    async def _sort_strays(
        self, host: Host, account: _Account, survey: Survey, ours: set[VmKey]
    ) -> list[VmSpec]:
        """Returns the leftovers, and sets the other strays aside."""
        ours = ours - account.doomed - self.strays.vms[host.id].keys() - set(survey.foreign)
        strays = survey.vms.keys() - ours
        try:
            leftovers = self.strays.leftovers(
                host, strays - self.strays.vms[host.id].keys() - set(survey.foreign)
            )
            if leftovers and (closer := await self._driver.survey(host, list(leftovers.values()))):
                leftovers = {key: spec for key, spec in leftovers.items() if key not in closer.foreign}
            self.strays.set_aside(host, {key: survey.vms[key] for key in strays - leftovers.keys()}, survey)
        except UnavailableError as error:
            raise DriverError(str(error)) from None
        account.doomed = set(leftovers)
        return [spec for _, spec in sorted(leftovers.items())]

    async def _destroy(self, spec: VmSpec) -> None:
        await self._driver.stop(spec)
        self._account(spec.host.id).doomed.discard((spec.lease_id, spec.vm_id))
        log.info("lease %d: removed what was left of VM %d on %s", spec.lease_id, spec.vm_id, spec.host.name)

    def _expected_vms(self, host_id: int) -> dict[VmKey, _ExpectedVm]:
        leases, account = self._engine.scheduler.leases, self._account(host_id)
        expected_vms = {
            (lease.id, vm.id): _ExpectedVm(
                lease,
                vm,
                None if lease.action or vms is not lease.vms else lease.serial,
                vms is not lease.vms or (lease.action in _VACATING and not lease.unstarted),
            )
            for lease in filter(None, map(leases.get, account.lease_ids))
            for vms in (lease.leaving, lease.vms)
            for vm in vms
            if host_id in (vm.host, vm.source)
        }
        account.lease_ids = {lease_id for lease_id, _ in expected_vms}
        return expected_vms

    def _may_run_unheard(self, expected_vm: _ExpectedVm, host: Host) -> bool:
        arriving = expected_vm.lease.action in _ARRIVING and expected_vm.vm.host == host.id
        given_up = expected_vm.lease.action is ActionKind.STOP
        return expected_vm.departing or given_up or (arriving and not self._is_new_arrival(expected_vm, host))

    def _is_first_start(self, lease_id: int) -> bool:
        with suppress(UnavailableError):
            lease = self._engine.scheduler.leases.get(lease_id)
            return lease is not None and (lease.id, lease.serial) not in self._inherited
        return False

    def _is_new_arrival(self, expected_vm: _ExpectedVm, host: Host) -> bool:
        """No call can have put it on the host yet."""
        lease, vm = expected_vm.lease, expected_vm.vm
        moving = lease.action in (ActionKind.MIGRATE, ActionKind.MOVE) and vm.source not in (0, host.id)
        return (moving or lease.action is ActionKind.START) and (
            lease.id,
            lease.serial,
        ) not in self._inherited


def _answer(account: _Account, failure: Failure | None) -> None:
    waiters, account.waiters = account.waiters, []
    for waiter in waiters:
        waiter.callback(failure)


def _holds_host(lease: Lease | None, host: Host) -> bool:
    return bool(lease and lease.slot and hosts_of(lease.slot.placement) >> host.id & 1)


def _spec(expected_vm: _ExpectedVm, host: Host) -> VmSpec:
    lease, vm = expected_vm.lease, expected_vm.vm
    return VmSpec(lease.id, vm.id, lease.request.roles[vm.role], host, lease.request, booked=lease.booked)
