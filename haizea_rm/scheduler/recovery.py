"""What becomes of a lease when an action fails, a VM ends, or a host under it is lost."""

from haizea_rm.model.actions import Action, ActionKind
from haizea_rm.model.hosts import HostSet
from haizea_rm.model.lease import Lease
from haizea_rm.model.placement import Vm
from haizea_rm.model.request import LeaseType, OnPreempt
from haizea_rm.model.states import State
from haizea_rm.scheduler import lifecycle
from haizea_rm.scheduler.admission import rehouse
from haizea_rm.scheduler.ledger import Ledger
from haizea_rm.scheduler.packing import fits_idle_site

_MAX_FAILURES = 3


def action_failed(ledger: Ledger, lease: Lease, action: Action, cause: str, hosts: HostSet) -> None:
    if action.kind is ActionKind.MOVE:
        stay_put(ledger, lease, cause)
    elif action.kind not in (ActionKind.STOP, ActionKind.REMOVE):
        set_back(ledger, lease, cause, hosts)
    elif ledger.stuck.get(lease.id) != cause:
        ledger.stuck[lease.id] = cause
        ledger.outcome.decisions.append((lease.id, f"keeps its hosts for now: {cause}"))


def stay_put(ledger: Ledger, lease: Lease, cause: str) -> None:
    """A VM that does not move runs on where it was."""
    lease.vms = tuple([Vm(vm.id, vm.role, vm.source or vm.host) for vm in lease.vms])
    ledger.outcome.decisions.append((lease.id, f"stays on its hosts: {cause}"))
    lifecycle.action_done(ledger, lease, lifecycle.unconfirmed(lease))


def set_back(ledger: Ledger, lease: Lease, cause: str, hosts: HostSet) -> None:
    """Clear away what there is of it, and start it afresh on other hosts if there are any."""
    lease.failures += 1
    lease.avoid |= hosts
    site = ledger.site.at_best
    elsewhere = site.need(lease.request, lease.avoid)
    if lease.failures >= _MAX_FAILURES or (hosts and not fits_idle_site(site, elsewhere)):
        lifecycle.finish(ledger, lease, State.FAIL, cause)
    elif lease.request.type is LeaseType.BEST_EFFORT:
        lifecycle.requeue(ledger, lease, cause)
    elif lease.vms:
        lease.reason = cause
        lifecycle.act(ledger, lease, ActionKind.STOP, f"stopping, to try other hosts: {cause}")
    else:
        lease.reason = cause
        try_elsewhere(ledger, lease)


def try_elsewhere(ledger: Ledger, lease: Lease) -> None:
    """For a promise that could not begin, once nothing of it is left on its hosts."""
    lease.action, lease.vms = None, ()
    lease.become(State.SCHEDULED, ledger.now)
    ledger.stuck.pop(lease.id, None)
    ledger.stirred = True
    if lease.slot and (draft := rehouse(ledger, lease, lease.slot)):
        lifecycle.apply(ledger, draft)
        ledger.record(lease)
        ledger.retry_troubled()
    else:
        lifecycle.finish(ledger, lease, State.FAIL, f"{lease.reason}; no other hosts are free")


def end_vms(ledger: Ledger, lease: Lease, vm_id: int | None, crash: str) -> None:
    ended = lease.vms if vm_id is None else tuple([vm for vm in lease.vms if vm.id == vm_id])
    cause = crash and f"{'its VMs' if vm_id is None else f'VM {vm_id}'} crashed: {crash}"
    if not ended or lease.action is ActionKind.STOP:
        return
    if lease.state is State.READY:
        set_back(ledger, lease, cause, 0)
    elif len(ended) < len(lease.vms) and not (crash and _any_essential(lease, ended)):
        _carry_on_without(ledger, lease, ended, cause)
    elif crash:
        lifecycle.finish(ledger, lease, State.FAIL, cause)
    else:
        running = lease.slot is not None and lease.state is State.ACTIVE
        worked = lease.worked + (ledger.now - lease.slot.start if lease.slot and running else 0)
        story = [
            lease.reason if running else "",
            "its VMs ended early" if worked < ledger.timing.work(lease.request) else "",
        ]
        lease.reason = ""
        lifecycle.finish(ledger, lease, State.DONE, "; ".join(filter(None, story)))


def lose_vms(ledger: Ledger, lease: Lease, lost: tuple[Vm, ...], cause: str) -> None:
    """Their host is gone, which is no fault of the lease's: work that can start again does."""
    if lease.action is ActionKind.STOP:
        return
    if lease.state is State.READY or lease.action not in (None, ActionKind.MOVE):
        set_back(ledger, lease, cause, 0)
    elif len(lost) < len(lease.vms) and not _any_essential(lease, lost):
        _carry_on_without(ledger, lease, lost, f"lost {len(lost)} of its {len(lease.vms)} VMs: {cause}")
    elif lease.request.type is LeaseType.BEST_EFFORT and lease.request.on_preempt is not OnPreempt.CANCEL:
        lifecycle.requeue(ledger, lease, cause)
    else:
        lifecycle.finish(ledger, lease, State.FAIL, cause)


def _any_essential(lease: Lease, vms: tuple[Vm, ...]) -> bool:
    return any(lease.request.roles[vm.role].essential for vm in vms)


def _carry_on_without(ledger: Ledger, lease: Lease, ended: tuple[Vm, ...], cause: str) -> None:
    gone = set(ended)
    lease.vms = tuple([vm for vm in lease.vms if vm not in gone])
    lease.leaving += ended
    lease.reason = cause or lease.reason
    if not lease.action:  # else the driver may still be working on them
        ledger.outcome.actions.append(
            Action(ActionKind.REMOVE, lease.id, lease.serial, ended, lease.request, lease.request.keep_disk)
        )
    ledger.record(lease, cause or f"VM {ended[0].id} ended")
