"""Matching the configuration's hosts with those that the store knows."""

from collections.abc import Iterable, Mapping
from itertools import count

from haizea_rm.model.hosts import Host, HostState


def identified(
    hosts: Iterable[Host], known: Mapping[int, Host], present: Mapping[int, Host]
) -> dict[int, Host]:
    """A name keeps its id for good, and its state for as long as it is present."""
    ids = {host.name: host.id for host in known.values()}
    new_ids = count(max(known, default=0) + 1)
    site = {}
    for host in hosts:
        host_id = ids.get(host.name) or next(new_ids)
        old = present.get(host_id, host)
        if host.lends and old.lends:  # it may have reported another size, and work may depend on that
            host = host._replace(capacity=old.capacity)
        site[host_id] = host._replace(id=host_id, state=old.state, reason=old.reason, silence=old.silence)
    return site


def removed(host: Host) -> Host:
    return host._replace(state=HostState.DOWN, removed=True)
