"""The hosts as the scheduler sees them: sets of like hosts, and which of them suit a VM."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from haizea_rm.model.hosts import Host, HostSet, HostState
from haizea_rm.model.lease import Lease
from haizea_rm.model.placement import Placement
from haizea_rm.model.request import Request
from haizea_rm.model.resources import Resources

Amounts: TypeAlias = tuple[int, ...]
"""CPU, memory, then the site's countable resources by name."""

Usage: TypeAlias = tuple[HostSet, Amounts]
"""So much of each of these hosts."""


@dataclass(slots=True, eq=False)
class Shape:
    """A kind of VM."""

    size: Amounts
    hosts: HostSet  # those that are up and suit it
    most_per_host: int


Need: TypeAlias = tuple[tuple[Shape, int], ...]
"""How many VMs of what shape, for each role of a lease."""


@lru_cache(maxsize=1 << 16)
def how_many(free: Amounts, size: Amounts) -> int:
    if min(free) < 0:
        return 0
    return min(have // take for have, take in zip(free, size, strict=True) if take)


class Site:
    def __init__(self, hosts: Iterable[Host]) -> None:
        self.hosts = {host.id: host for host in hosts}
        kinds: dict[tuple[Resources, frozenset[str], HostState], HostSet] = defaultdict(int)
        for host in self.hosts.values():
            kinds[host.capacity, host.tags, host.state] |= 1 << host.id
        self._kinds = kinds
        self.countable = sorted({name for capacity, _, _ in kinds for name, _ in capacity.extra})
        self.everything: HostSet = sum(kinds.values())
        self.down: HostSet = sum(
            members for (_, _, state), members in kinds.items() if state is HostState.DOWN
        )

        capacities: dict[Amounts, HostSet] = defaultdict(int)
        by_features: dict[int, HostSet] = defaultdict(int)
        for (capacity, tags, _), members in kinds.items():
            capacities[self._amounts(capacity)] |= members
            by_features[len(tags) + len(capacity.extra)] |= members
        self.capacities = dict(capacities)
        # Special hosts are taken last, so that they stay free for those who need them.
        self.plainest_first = [by_features[features] for features in sorted(by_features)]

        self.shape = lru_cache(maxsize=4096)(self._shape)
        self.portion = lru_cache(maxsize=4096)(self._portion)

    def need(self, request: Request, avoid: HostSet = 0) -> Need:
        need = tuple([(self.shape(role.size, role.tags), role.count) for role in request.roles])
        return (
            tuple([(replace(shape, hosts=shape.hosts & ~avoid), count) for shape, count in need])
            if avoid
            else need
        )

    def need_of(self, lease: Lease) -> Need:
        """Like `need`, less the VMs that have ended."""
        need = self.need(lease.request, lease.avoid)
        if not lease.vms or len(lease.vms) == lease.request.numnodes:
            return need
        roles = [vm.role for vm in lease.vms]
        return tuple([(shape, roles.count(role)) for role, (shape, _) in enumerate(need)])

    def usage(self, request: Request, placement: Placement) -> list[Usage]:
        if request.hosts:
            return [(hosts & request.hosts, capacity) for capacity, hosts in self.capacities.items()]
        return [(hosts, self.portion(request.roles[role].size, vms)[0]) for role, vms, hosts in placement]

    def objections(self, size: Resources, tags: frozenset[str]) -> dict[str, HostSet]:
        """The hosts that could not take such a VM even if they were idle, by the first reason why."""
        unsuitable: dict[str, HostSet] = defaultdict(int)
        for kind, members in self._kinds.items():
            if objection := next(_objections(*kind, size, tags), None):
                unsuitable[objection] |= members
        return unsuitable

    def _amounts(self, resources: Resources) -> Amounts:
        extra = dict(resources.extra)
        return (resources.cpu, resources.mem, *[extra.get(name, 0) for name in self.countable])

    def _shape(self, size: Resources, tags: frozenset[str]) -> Shape:
        amounts = self._amounts(size)
        suitable = self.everything - sum(self.objections(size, tags).values())
        fits = [
            how_many(capacity, amounts) for capacity, hosts in self.capacities.items() if hosts & suitable
        ]
        return Shape(amounts, suitable, max(fits, default=0))

    def _portion(self, size: Resources, vms: int) -> tuple[Amounts, HostSet]:
        """What so many VMs take of a host, and the hosts on which that leaves room for no VM at all."""
        taken = tuple([amount * vms for amount in self._amounts(size)])
        filled = [
            hosts for (cpu, mem, *_), hosts in self.capacities.items() if cpu <= taken[0] or mem <= taken[1]
        ]
        return taken, sum(filled)


def _objections(
    capacity: Resources, has_tags: frozenset[str], state: HostState, size: Resources, tags: frozenset[str]
) -> Iterator[str]:
    for tag in sorted(tags - has_tags):
        yield f"without the tag {tag}"
    if capacity.cpu < size.cpu:
        yield "short of cpu"
    if capacity.mem < size.mem:
        yield "short of memory"
    has = dict(capacity.extra)
    for name, amount in size.extra:
        if has.get(name, 0) < amount:
            yield f"short of {name}"
    if state is not HostState.UP:
        yield state.value
