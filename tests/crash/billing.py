"""Compares the time that is billed with what the hosts saw run. Each check yields the faults it finds.

A run lasts from the moment when a lease's VMs are all up until their host is told to stop or save them.
"""

from collections import Counter, defaultdict

from haizea_rm.model.lease import PhaseKind
from tests.crash.clients import HOUR

TOLERANCE = 1  # seconds a run, as the daemon counts in whole seconds
HANDOVER = 1  # seconds a run for the way from the daemon to a host and back, on a busy machine


def billed_seconds(lease):
    """By VM."""
    seconds = Counter()
    for phase in lease.past:
        for vm in phase.vms if phase.kind is PhaseKind.RUN else ():
            seconds[vm.id] += phase.end - phase.start
    return seconds


def for_each_vm(leases, guests, timed):
    """Of the leases that are over. Unless it is `timed`, a machine may be slow, and so bill too little."""
    runs, worked = defaultdict(list), Counter()
    for guest in guests:
        runs[guest.lease, guest.vm] += guest.runs
        worked[guest.lease, guest.vm] += sum(run.least for run in guest.runs if guest.has_worked and run.gone)
    for lease in leases:
        billed = billed_seconds(lease)
        for vm in range(1, lease.request.numnodes + 1):
            seen = runs[lease.id, vm]
            if lease.live or not all(run.gone for run in seen):
                continue
            least, most = worked[lease.id, vm], sum(run.most for run in seen)
            too_little = timed and billed[vm] < least - (TOLERANCE + HANDOVER) * len(seen)
            if too_little or billed[vm] > most + TOLERANCE * len(seen):
                ran = f"{least:.1f} s in {len(seen)} run(s), or {most:.1f} s with its commands"
                yield f"VM {vm} of lease {lease.id} is billed {billed[vm]} s, but ran for {ran}"


def for_each_owner(usage, leases, guests):
    """`usage` is the daemon's report, once every VM has gone."""
    owners = {lease.id: lease.request.owner for lease in leases}
    billed = {row["owner"]: row["node_hours"] * HOUR for row in usage}
    for owner in sorted({*owners.values(), *billed}):
        runs = [run for guest in guests if owners[guest.lease] == owner for run in guest.runs if run.began]
        seen = sum(run.least for run in runs)
        if abs(billed.get(owner, 0) - seen) > TOLERANCE * len(runs):
            yield f"{owner} is billed {billed.get(owner, 0):.0f} s, but ran {seen:.0f} s in {len(runs)} runs"
