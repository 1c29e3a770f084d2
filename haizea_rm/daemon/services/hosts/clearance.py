"""Holds back the executor's calls until their host is known to be fit for them."""

from collections.abc import Awaitable, Callable

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.services.hosts.expected_vms import ExpectedVms
from haizea_rm.daemon.services.hosts.reconciler import Reconciler
from haizea_rm.daemon.services.hosts.strays import Strays
from haizea_rm.daemon.services.hosts.surveys import Surveys
from haizea_rm.daemon.services.hosts.visibility import Visibility
from haizea_rm.drivers.interface import DriverError, Presence, VmSpec
from haizea_rm.model.hosts import Host
from haizea_rm.model.messages.actions import VACATING, ActionKind


class Clearance:
    """The executor's `HostWatch`."""

    def __init__(
        self,
        engine: Engine,
        reconciler: Reconciler,
        surveys: Surveys,
        expected: ExpectedVms,
        visibility: Visibility,
        strays: Strays,
        check: Callable[..., Awaitable[bool]],
    ) -> None:
        self._engine = engine
        self._reconciler = reconciler
        self._surveys = surveys
        self._expected = expected
        self._visibility = visibility
        self._strays = strays
        self._check = check

    async def clear_for(self, kind: ActionKind, spec: VmSpec) -> None:
        host, key = spec.host, (spec.lease_id, spec.vm_id)
        # Any other VM may have run unseen, which only a whole survey before the call can tell.
        fresh = kind is ActionKind.START and self._expected.is_first_start(spec.lease_id)
        while (self._visibility.is_out_of_contact(host.id) and not fresh) or not (
            self._reconciler.is_clear(host.id) or kind in VACATING
        ):
            failure = await self._surveys.next_survey(host.id)
            if failure and (self._visibility.is_out_of_contact(host.id) or kind not in VACATING):
                raise DriverError(failure.cause, failure.detail)
        if (overrun := self._reconciler.take_overrun(host.id, spec.lease_id)) and kind in VACATING:
            self._engine.report(overrun)  # they have run on while the call waited to be tried again
        set_aside = self._strays.vms[host.id]
        if kind is ActionKind.START and set_aside.get(key) is Presence.RUNNING:
            del set_aside[key]  # the lease had started after the backup that this state comes from
        elif key in set_aside and kind is not ActionKind.STOP:
            raise DriverError("the host has a VM of that name which is set aside for an operator")

    async def answers(self, host: Host) -> bool:
        return await self._check(host.id, urgent=True)

    def is_set_aside(self, spec: VmSpec) -> bool:
        return (spec.lease_id, spec.vm_id) in self._strays.vms[spec.host.id]
