"""Hosts, and sets of them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from haizea_rm.model.resources import Resources

HostSet: TypeAlias = int
"""A set of hosts as a bitmask: bit n stands for the host whose id is n."""


class HostState(StrEnum):
    UP = "up"
    DRAINING = "draining"
    DOWN = "down"


class Host(NamedTuple):
    id: int  # from 1
    name: str
    capacity: Resources
    tags: frozenset[str] = frozenset()
    state: HostState = HostState.UP
    reason: str = ""  # why it is not up
    unhealthy: bool = False  # a health check put it down, so a passed one brings it back
    lends: bool = False  # only what it offers of its capacity, and only to preemptible work


def host_set(ids: Iterable[int]) -> HostSet:
    hosts = 0
    for host_id in ids:
        hosts |= 1 << host_id
    return hosts


def host_ranges(hosts: HostSet) -> list[range]:
    """The ids as runs of consecutive ones, in order."""
    ranges = []
    offset = 0
    while hosts:
        gap = (hosts & -hosts).bit_length() - 1
        hosts >>= gap
        length = (~hosts & (hosts + 1)).bit_length() - 1
        hosts >>= length
        ranges.append(range(offset + gap, offset + gap + length))
        offset += gap + length
    return ranges


def host_ids(hosts: HostSet) -> list[int]:
    return [host_id for ids in host_ranges(hosts) for host_id in ids]


def first_hosts(hosts: HostSet, count: int) -> HostSet:
    """The `count` hosts with the lowest ids, or all of them if there are fewer."""
    if hosts.bit_count() <= count:
        return hosts
    low = (hosts & -hosts).bit_length() - 1 + count
    high = hosts.bit_length()
    while True:
        taken = hosts & ((1 << low) - 1)
        missing = count - taken.bit_count()
        if not missing:
            return taken
        middle = (low + high) // 2
        if (hosts & ((1 << middle) - 1)).bit_count() <= count:
            low = max(middle, low + missing)
        else:
            low, high = low + missing, middle
