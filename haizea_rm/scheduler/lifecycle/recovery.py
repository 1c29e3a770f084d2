"""What becomes of a lease when an action fails, a VM ends or is paused, or a host under it is lost."""

from haizea_rm.model.hosts import HostSet
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.messages.events import ActionFailed, VmEnded, VmPaused
from haizea_rm.model.messages.notices import Notice
from haizea_rm.model.placement import Vm, hosts_of
from haizea_rm.model.request import LeaseType, OnPreempt
from haizea_rm.model.states import State
from haizea_rm.scheduler.admission.admit import rehouse
from haizea_rm.scheduler.lifecycle import run_records, transitions
from haizea_rm.scheduler.placement.packing import fits_idle_site
from haizea_rm.scheduler.state.scheduler_state import Ledger

_MAX_FAILURES = 3


def action_failed(ledger: Ledger, lease: Lease, failure: ActionFailed) -> None:
    kind, cause = failure.action.kind, failure.cause
    if kind is ActionKind.MOVE:
        stay_put(ledger, lease, cause)
        return
    if kind in (ActionKind.STOP, ActionKind.REMOVE):
        if ledger.stuck.get(lease.id) != cause:
            ledger.outcome.decisions.append((lease.id, f"keeps its hosts for now: {cause}"))
        ledger.stuck[lease.id] = cause
    elif failure.unharmed:
        _back_to_saved(ledger, lease, failure)
    else:
        set_back(ledger, lease, cause, failure.hosts)
    if lease.detail != failure.detail:
        lease.detail = failure.detail
        ledger.record(lease)


def stay_put(ledger: Ledger, lease: Lease, cause: str) -> None:
    """A VM that does not move runs on where it was."""
    lease.settle(unmoved={vm.id for vm in lease.vms})
    ledger.outcome.decisions.append((lease.id, f"stays on its hosts: {cause}"))
    transitions.action_done(ledger, lease, transitions.unconfirmed(lease))


def set_back(ledger: Ledger, lease: Lease, cause: str, hosts: HostSet) -> None:
    """Clear away what there is of it, and start it afresh on other hosts if there are any."""
    lease.failures += 1
    lease.avoid |= hosts
    site = ledger.site.at_best
    elsewhere = site.need(lease.request, lease.avoid)
    if lease.failures >= _MAX_FAILURES or (hosts and not fits_idle_site(site, elsewhere)):
        transitions.finish(ledger, lease, State.FAIL, cause)
    elif lease.request.type is LeaseType.BEST_EFFORT:
        transitions.requeue(ledger, lease, cause)
    elif lease.vms:
        lease.reason = cause
        transitions.act(ledger, lease, ActionKind.STOP, f"stopping, to try other hosts: {cause}")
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
        transitions.apply(ledger, draft)
        ledger.record(lease)
        ledger.retry_troubled()
    elif lease.slot and hosts_of(lease.slot.placement) & ledger.site.silent:
        lease.at_risk = True  # the host may be back in a moment
        ledger.notify(lease, Notice.AT_RISK)
        ledger.record(lease, f"at risk: {lease.reason}")
    else:
        detail = lease.detail
        transitions.finish(ledger, lease, State.FAIL, f"{lease.reason}; no other hosts are free")
        lease.detail = detail


def end_vms(ledger: Ledger, lease: Lease, end: VmEnded) -> None:
    vm_id, crash = end.vm_id, end.crash
    ended = lease.vms if vm_id is None else tuple([vm for vm in lease.vms if vm.id == vm_id])
    if not ended or lease.action is ActionKind.STOP:
        return
    if end.interrupted:
        lose_vms(ledger, lease, ended, f"VM {vm_id} was interrupted: {crash}")
        return
    cause = crash and f"{'its VMs' if vm_id is None else f'VM {vm_id}'} crashed: {crash}"
    if cause or end.powered_off:
        lease.note(ledger.now, cause or f"VM {vm_id} powered itself off")
    if lease.state is State.READY:
        set_back(ledger, lease, cause, 0)
    elif len(ended) < len(lease.vms) and not (crash and _any_essential(lease, ended)):
        transitions.carry_on_without(ledger, lease, ended, cause)
    elif crash:
        transitions.finish(ledger, lease, State.FAIL, cause)
    else:
        worked = lease.worked + run_records.progress(ledger, lease)
        story = [
            lease.reason if lease.state is State.ACTIVE else "",
            "its VMs ended early" if worked < ledger.timing.work(lease.request) else "",
        ]
        lease.reason = ""
        transitions.finish(ledger, lease, State.DONE, "; ".join(filter(None, story)))


def lose_vms(ledger: Ledger, lease: Lease, lost: tuple[Vm, ...], cause: str) -> None:
    """Their host has failed them, which is no fault of the lease's: work that can start again does."""
    if lease.action is ActionKind.STOP:
        return
    if lease.state is State.READY or lease.action not in (None, ActionKind.MOVE):
        set_back(ledger, lease, cause, 0)
    elif len(lost) < len(lease.vms) and not _any_essential(lease, lost):
        cause = f"lost {len(lost)} of its {len(lease.vms)} VMs: {cause}"
        lease.note(ledger.now, cause)
        transitions.carry_on_without(ledger, lease, lost, cause)
    elif lease.request.type is LeaseType.BEST_EFFORT and lease.request.on_preempt is not OnPreempt.CANCEL:
        transitions.requeue(ledger, lease, cause)
    else:
        lease.note(ledger.now, f"lost its VMs: {cause}")
        transitions.finish(ledger, lease, State.FAIL, cause)


def pause(ledger: Ledger, lease: Lease, news: VmPaused) -> None:
    """Paused time is neither billed nor taken for work done."""
    paused = dict(lease.paused)
    if lease.state is not State.ACTIVE or paused.get(news.vm_id, "") == news.cause:
        return
    if all(vm.id != news.vm_id for vm in lease.vms):
        return
    if news.cause and not paused:
        run_records.split(ledger, lease)
    else:  # the slot's start stays where the work stopped
        run_records.close_for(ledger, lease, lease.vms)
        lease.since = ledger.now
    story = f"VM {news.vm_id} {f'was paused: {news.cause}' if news.cause else 'runs again'}"
    lease.note(ledger.now, story)
    transitions.set_paused(ledger, lease, paused | {news.vm_id: news.cause})
    ledger.record(lease, story)


def _back_to_saved(ledger: Ledger, lease: Lease, failure: ActionFailed) -> None:
    """It could not be moved or restored, but its work is whole: it waits for other hosts, or its own."""
    lease.settle(arrived={vm.id for vm in lease.vms} - failure.unmoved, unmoved=failure.unmoved)
    lease.unfit |= failure.hosts
    lease.reason = failure.cause
    lease.note(ledger.now, f"stays suspended: {failure.cause}")
    if lease.state is State.MIGRATING:
        transitions.rest(ledger, lease, f"stays suspended: {failure.cause}")
    else:
        transitions.suspend_again(ledger, lease)


def _any_essential(lease: Lease, vms: tuple[Vm, ...]) -> bool:
    return any(lease.request.roles[vm.role].essential for vm in vms)
