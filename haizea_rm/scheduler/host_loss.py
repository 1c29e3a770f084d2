"""What becomes of the VMs on hosts that are lost."""

from collections.abc import Mapping

from haizea_rm.model.actions import ActionKind
from haizea_rm.model.hosts import Host, HostSet, HostState, first_hosts, host_ids, host_set
from haizea_rm.model.states import State
from haizea_rm.scheduler import recovery, wording
from haizea_rm.scheduler.ledger import Ledger


def write_off(ledger: Ledger, changed: HostSet, before: Mapping[int, Host]) -> None:
    after = ledger.site.hosts
    removed, gone = changed & ~ledger.site.everything, changed & (ledger.site.down | ~ledger.site.everything)

    if (transfer := ledger.repository.in_flight) and not transfer.hosts & ~gone:
        ledger.repository.ended(transfer, arrived=False)  # so that a hung host holds up no other's images
    for lease in list(ledger.leases.values()) if gone else ():
        if lease.action is ActionKind.MOVE and any(vm.source and gone >> vm.host & 1 for vm in lease.vms):
            recovery.stay_put(ledger, lease, "the host that it was moving to is lost")
        # Saved VMs are safe on their host's disk until it returns.
        fatal = removed if lease.state is State.SUSPENDED_QUEUED else gone
        if lost := tuple([vm for vm in lease.vms if fatal & (1 << vm.host | 1 << vm.source)]):
            culprits = fatal & host_set(host for vm in lost for host in (vm.host, vm.source))
            recovery.lose_vms(ledger, lease, lost, what_happened(culprits, before, after))


def what_happened(hosts: HostSet, before: Mapping[int, Host], after: Mapping[int, Host]) -> str:
    stories = []
    for host_id in host_ids(first_hosts(hosts, 3)):
        name, host = before[host_id].name, after.get(host_id)
        if host is None:
            stories.append(f"host {name} was removed")
        elif host.status is HostState.UP:
            stories.append(f"host {name} was changed")
        else:
            why = host.status_reason and f" ({host.status_reason})"
            stories.append(f"host {name} is {host.status.value}{why}")
    more = hosts.bit_count() - len(stories)
    return ", ".join(stories) + (f" and {wording.counted(more, 'other host')} too" if more else "")
