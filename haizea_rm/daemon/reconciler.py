"""Compares the leases with what hosts really have, and hears what happens there unasked.

What runs as it should is left alone, and what was not done is repeated by the engine. That leaves
VMs that have vanished, which are reported, and leftovers, which are destroyed.
"""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred

from haizea_rm.daemon.alarm import Alarm
from haizea_rm.daemon.engine import Engine
from haizea_rm.drivers.calls import failure_of, together
from haizea_rm.drivers.interface import Driver, DriverError, Guest, Presence, Survey, VmKey
from haizea_rm.model.actions import ActionKind
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.events import ImagesFound, VmEnded
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.placement import Vm
from haizea_rm.model.states import UNDER_WAY, State

log = logging.getLogger(__name__)

EVERY = 60  # seconds between a host's surveys
AFTER_FAILURE = 10


class _Tenant(NamedTuple):
    """A VM that a lease has on a host."""

    lease: Lease
    vm: Vm
    settled_at: int | None  # the lease's serial; None while the driver is at work on the VM


@dataclass(slots=True)
class _Account:
    """Of one host."""

    alarm: Alarm
    lease_ids: set[int] = field(default_factory=set)  # all that have VMs there, and some that had
    clear: bool = False  # of leftovers
    returned: bool = False  # it was down, and has been given no VM since
    doomed: set[VmKey] = field(default_factory=set)  # leftovers, even if their lease wants the host again
    surveying: bool = False
    again: bool = False  # something happened that the survey in flight may have missed
    waiters: list[Deferred[str]] = field(default_factory=list)
    failure: str = ""


class Reconciler:
    def __init__(self, engine: Engine, driver: Driver, clock: Any) -> None:
        self._engine = engine
        self._driver = driver
        self._clock = clock
        self._accounts: dict[int, _Account] = {}  # by host id
        # By lease id, then VM id and host id: ends that a survey must confirm, each with its crash.
        self._rumours: dict[int, dict[tuple[int, int], str]] = defaultdict(dict)

    def survey_all(self) -> None:
        for host_id in self._engine.scheduler.hosts:
            self._survey_soon(host_id)

    def close(self) -> None:
        for account in self._accounts.values():
            account.alarm.close()

    async def clearance(self, host: Host) -> None:
        """Returns once the host is known to have no leftovers."""
        account = self._account(host.id)
        while not account.clear:
            waiter: Deferred[str] = Deferred()
            account.waiters.append(waiter)
            if not account.surveying:
                account.alarm.wake_in(0)
            if failure := await waiter:
                raise DriverError(failure)

    def host_changed(self, host: Host, before: Host | None) -> None:
        account = self._account(host.id)
        if before and before.lost and not host.lost:
            account.clear, account.returned = False, True
        self._survey_soon(host.id)

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases:
            for vm in lease.vms + lease.leaving:
                for host_id in filter(None, (vm.host, vm.source)):
                    self._account(host_id).lease_ids.add(lease.id)
            self._engine.outbox.enactor.drop(lease.id, lease.leaving)
            if lease.action is ActionKind.STOP or not lease.vms:
                self._rumours.pop(lease.id, None)
            elif not lease.action:
                for _, host_id in self._rumours.get(lease.id, ()):
                    self._survey_soon(host_id)

    def reconnected(self, host: Host) -> None:
        self._survey_soon(host.id)

    def changed(self, host: Host) -> None:
        self._survey_soon(host.id)

    def vm_interrupted(self, vm: VmKey, host: Host, cause: str) -> None:
        self.vm_ended(vm, host, cause)

    def vm_ended(self, vm: VmKey, host: Host, crash: str) -> None:
        lease_id, vm_id = vm
        try:
            tenant = self._tenants(host.id).get(vm)
        except UnavailableError:
            doubtful = True
        else:
            if not tenant or tenant.lease.action is ActionKind.STOP:
                return
            moving = tenant.lease.action is ActionKind.MOVE and bool(tenant.vm.source)
            if tenant.vm.host != host.id and not moving:
                return
            # It may be about the VM's earlier life, or about the half of a move that is given up.
            doubtful = moving or tenant.lease.state is State.READY
        if doubtful:
            self._rumours[lease_id][vm_id, host.id] = crash
            self._survey_soon(host.id)
        else:
            self._engine.report(VmEnded(lease_id, vm_id, crash))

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
        failure = f"{host.name} is down"
        if not host.lost:
            account.surveying, account.again = True, False
            failure = await failure_of(partial(self._reconcile, host, account))
            if failure and failure != account.failure:
                log.warning("%s could not be compared with its leases: %s", host.name, failure)
            account.surveying, account.failure = False, failure
            spread = host_id % EVERY / 10  # so that hosts drift apart
            account.alarm.wake_in(0 if account.again else AFTER_FAILURE if failure else EVERY + spread)
        waiters, account.waiters = account.waiters, []
        for waiter in waiters:
            waiter.callback(failure)

    async def _reconcile(self, host: Host, account: _Account) -> None:
        before, returned = self._tenants(host.id), account.returned
        courier = self._engine.outbox.courier
        cache_changes = courier.changes[host.id]
        settled = [tenant for tenant in before.values() if tenant.settled_at is not None]
        survey = await self._driver.survey(host, [_guest(lease, vm, host) for lease, vm, _ in settled])
        if self._engine.hosts[host.id].lost or account.returned != returned:
            return
        if survey:
            now = self._tenants(host.id)
            for key, tenant in now.items():
                if tenant.settled_at is not None and key in before and before[key][1:] == tenant[1:]:
                    self._judge(tenant, host, survey)
            if survey.images is not None and cache_changes == courier.changes[host.id]:
                self._engine.report(ImagesFound(host.id, survey.images))
            tenants = (before | now).items()
            ours = {key for key, tenant in tenants if not (returned and _is_arriving(tenant, host))}
            account.doomed = survey.vms.keys() - (ours - account.doomed)
            if account.doomed:
                account.clear = False
                destructions = [partial(self._destroy, key, host) for key in sorted(account.doomed)]
                failures = await together(map(failure_of, destructions))
                if failure := next(filter(None, failures), ""):
                    raise DriverError(f"a leftover VM could not be destroyed: {failure}")
        if account.returned == returned:
            account.clear, account.returned = True, False

    def _judge(self, tenant: _Tenant, host: Host, survey: Survey) -> None:
        lease, vm, _ = tenant
        presence = survey.vms.get((lease.id, vm.id))
        rumours = self._rumours.get(lease.id, {})
        rumour = rumours.pop((vm.id, host.id), None)
        if presence is Presence.RUNNING or (presence is Presence.SAVED and lease.state not in UNDER_WAY):
            return
        if rumour == "" and lease.state is State.READY:
            rumours[vm.id, host.id] = rumour  # only a lease that has begun can end in an orderly way
            return
        found = "it no longer runs" if presence and lease.state in UNDER_WAY else "it has vanished"
        self._engine.report(VmEnded(lease.id, vm.id, f"{found} on {host.name}" if rumour is None else rumour))

    async def _destroy(self, key: VmKey, host: Host) -> None:
        lease_id, vm_id = key
        lease = self._engine.store.get(lease_id)
        if lease and lease.finished and lease.request.keep_disk:
            roles = [index for index, role in enumerate(lease.request.roles) for _ in range(role.count)]
            vm = Vm(vm_id, roles[vm_id - 1], host.id)
            await self._driver.stop(_guest(lease, vm, host)._replace(keep_disk=True))
        else:
            await self._driver.discard(key, host)
        self._account(host.id).doomed.discard(key)
        log.info("lease %d: destroyed what was left of VM %d on %s", lease_id, vm_id, host.name)

    def _tenants(self, host_id: int) -> dict[VmKey, _Tenant]:
        leases, account = self._engine.scheduler.leases, self._account(host_id)
        tenants = {
            (lease.id, vm.id): _Tenant(
                lease, vm, None if lease.action or vms is not lease.vms else lease.serial
            )
            for lease in filter(None, map(leases.get, account.lease_ids))
            for vms in (lease.leaving, lease.vms)
            for vm in vms
            if host_id in (vm.host, vm.source)
        }
        account.lease_ids = {lease_id for lease_id, _ in tenants}
        return tenants


def _is_arriving(tenant: _Tenant, host: Host) -> bool:
    return tenant.lease.action is ActionKind.START or tenant.vm.source not in (0, host.id)


def _guest(lease: Lease, vm: Vm, host: Host) -> Guest:
    return Guest(lease.id, vm.id, lease.request.roles[vm.role], host, lease.request)
