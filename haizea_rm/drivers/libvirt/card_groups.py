"""Which group each card of the site belongs to. The hosts hold the truth, and surveys bring it here."""

import hashlib
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from haizea_rm.drivers.interface import DriverError, VmKey

PREFIX = "6e:7a"  # locally administered. All sites share it, so they are apart from each other too.
_NUMBERS = 1 << 16  # of blocks, and of addresses in a block


class Member(NamedTuple):
    group: str
    macs: tuple[str, ...]


class Peers(NamedTuple):
    """What a group's filter must know. Only cards outside their group's block are listed."""

    block: str  # the first four bytes
    own: frozenset[str] = frozenset()
    others: frozenset[str] = frozenset()


class Census:
    """The threads of all hosts share it. `on_change` is called when the listed cards change."""

    def __init__(self, site_id: str, on_change: Callable[[], object]) -> None:
        self._site_id = site_id
        self._on_change = on_change
        self._lock = threading.Lock()
        self._members: dict[str, dict[VmKey, Member]] = {}  # by host name
        self._blocks: dict[str, str] = {}  # by group
        self._listed: dict[str, str] = {}  # groups by MAC address
        self._counted: set[str] = set()

    def admit(self, host: str, vm: VmKey, group: str, given: Iterable[str]) -> tuple[str, ...]:
        """A VM's MAC addresses: those given, and a new one in place of each that is empty."""
        with self._lock:
            self._members.setdefault(host, {}).pop(vm, None)
            macs = list(given)
            for index in (index for index, mac in enumerate(macs) if not mac):
                taken = {mac for each in self._all() if each.group == group for mac in each.macs}
                macs[index] = self._free(self._block(group), f"{vm} {index}", taken.union(macs))
            member = self._members[host][vm] = Member(group, tuple(macs))
            self._relist(self._listed | self._outside_block(member))
            return member.macs

    def on(self, host: str) -> set[VmKey]:
        with self._lock:
            return set(self._members.get(host, ()))

    def count(self, host: str, found: Mapping[VmKey, Member], gone: Iterable[VmKey]) -> None:
        with self._lock:
            members = self._members.setdefault(host, {})
            before = dict(members)
            for vm in gone:
                members.pop(vm, None)
            members.update(found)
            self._counted.add(host)
            if members != before:
                self._relist({mac: each.group for each in self._all() for mac in self._outside_block(each)})

    def covers(self, hosts: Collection[str]) -> bool:
        with self._lock:
            return self._counted.issuperset(hosts)

    def peers(self, group: str) -> Peers:
        with self._lock:
            own = frozenset(mac for mac, each in self._listed.items() if each == group)
            return Peers(self._block(group), own, frozenset(self._listed) - own)

    def _all(self) -> list[Member]:
        return [member for members in self._members.values() for member in members.values()]

    def _block(self, group: str) -> str:
        if group not in self._blocks:
            if len(self._blocks) > _NUMBERS // 2:
                in_use = {each.group for each in self._all()}
                self._blocks = {each: block for each, block in self._blocks.items() if each in in_use}
            self._blocks[group] = self._free(PREFIX, group, set(self._blocks.values()))
        return self._blocks[group]

    def _outside_block(self, member: Member) -> dict[str, str]:
        """A group that has no block yet gets the one that its card is in, unless that is another's."""
        for block in (mac[:11] for mac in member.macs if mac.startswith(PREFIX)):
            if member.group not in self._blocks and block not in self._blocks.values():
                self._blocks[member.group] = block
        block = self._block(member.group)
        return {mac: member.group for mac in member.macs if not mac.startswith(block)}

    def _relist(self, listed: dict[str, str]) -> None:
        if listed != self._listed:
            self._listed = listed
            self._on_change()

    def _free(self, start: str, seed: str, taken: Collection[str]) -> str:
        """`start` and two more bytes. A hash makes them likely to miss those of a host not yet counted."""
        first = int.from_bytes(hashlib.sha256(f"{self._site_id} {seed}".encode()).digest()[:2])
        for number in range(first, first + _NUMBERS):
            if (found := f"{start}:{(number % _NUMBERS).to_bytes(2).hex(':')}") not in taken:
                return found
        raise DriverError("no MAC address is left for it")
