"""Matching the configuration's hosts with those that the store knows."""

from collections.abc import Iterable, Mapping
from itertools import count

from haizea_rm.model.hosts import Host, HostState, Silence
from haizea_rm.scheduler.core import Scheduler


def identified(
    hosts: Iterable[Host], known: Mapping[int, Host], scheduler: Scheduler, started: int | None = None
) -> dict[int, Host]:
    """A name keeps its id for good, and its state for as long as it is present.

    A host that is no longer listed stays for as long as it has VMs. It drains, or is silent if the daemon,
    which has just `started`, never saw it go.
    """
    ids, present = {host.name: host.id for host in known.values()}, scheduler.hosts
    new_ids = count(max(known, default=0) + 1)
    site = {}
    for host in hosts:
        host_id = ids.get(host.name) or next(new_ids)
        old = present.get(host_id, host)
        if host.lends and old.lends:  # it may have reported another size, and work may depend on that
            host = host._replace(capacity=old.capacity)
        silence = old.silence and old.silence._replace(unlisted=False)
        site[host_id] = host._replace(
            id=host_id, state=old.state, reason=old.reason, silence=silence, platform=old.platform
        )
    unlisted = [host for host in present.values() if host.id not in site]
    in_use = scheduler.hosts_in_use() if unlisted else 0
    for host in unlisted:
        if in_use >> host.id & 1:
            if started is not None and not host.removed:
                silence = host.silence or Silence(started, "the daemon can no longer reach it")
                host = host._replace(silence=silence._replace(unlisted=True))
            site[host.id] = host._replace(removed=True)
    return site


def removed(host: Host) -> Host:
    return host._replace(state=HostState.DOWN, reason="", removed=True)
