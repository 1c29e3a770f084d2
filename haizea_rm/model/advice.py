"""What a site's plugins said of a request. It is part of the request, and stored with it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import starmap, zip_longest
from operator import or_
from typing import NamedTuple, TypeAlias

from haizea_rm.model.hosts import HostSet

Ranking: TypeAlias = tuple[HostSet, ...]
"""Hosts in order, with ties: a set for each binary digit of their places, the highest digit first.

So a place for each of 10,000 hosts takes 14 sets, which keeps a stored lease small and lets placement
compare hosts in bulk. A set may be negative: it holds every later host too.
"""


class Filtered(NamedTuple):
    by: str  # the filter's name
    hosts: HostSet  # that it let through when it was last asked
    most_per_host: int = 0  # VMs, counting those of every lease with such a cap; 0 for no cap


class Advice(NamedTuple):
    filters: tuple[Filtered, ...] = ()
    ranking: Ranking = ()
    spread: bool = False  # as few of its VMs on a host as can be, rather than filling the best host first
    preempt_rank: float = 0  # the highest is preempted first

    @property
    def most_per_host(self) -> int:
        if not self.filters:
            return 0
        return min([each.most_per_host for each in self.filters if each.most_per_host], default=0)


NO_ADVICE = Advice()


def ranking(costs: Mapping[int, float]) -> Ranking:
    """From costs by host id: the lowest first, and hosts that have none last."""
    tied: dict[float, HostSet] = defaultdict(int)
    for host_id, cost in costs.items():
        tied[cost] |= 1 << host_id
    places = [tied[cost] for cost in sorted(tied)] + [~sum(tied.values())]
    digits = []
    while len(places) > 1:
        digits.append(sum(places[1::2]))
        places = list(starmap(or_, zip_longest(places[::2], places[1::2], fillvalue=0)))
    return tuple(reversed(digits))


def best_first(order: Ranking, hosts: HostSet) -> Iterator[HostSet]:
    """The hosts, in groups of those that are tied."""
    if hosts and order:
        yield from best_first(order[1:], hosts & ~order[0])
        yield from best_first(order[1:], hosts & order[0])
    elif hosts:
        yield hosts
