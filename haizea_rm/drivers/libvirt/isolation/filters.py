"""The site's filters on one host. Use them while holding its `filter_lock`."""

import hashlib
from collections.abc import Collection
from functools import cached_property

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.connection.link import Link
from haizea_rm.drivers.libvirt.isolation.cards import FILTER_PREFIX
from haizea_rm.drivers.libvirt.isolation.dhcp_addresses import Grants
from haizea_rm.drivers.libvirt.isolation.rules import PEERS, group_filter, peers_filter, peers_in
from haizea_rm.drivers.libvirt.storage.storage_pool import ignoring


class Filters:
    def __init__(self, link: Link, connection: libvirt.virConnect) -> None:
        self._link = link
        self._connection = connection
        self._prefix = f"{FILTER_PREFIX}{link.names.site.hex}-"

    def provide(self, group: str) -> str:
        """The name of the group's filter, which is defined if need be."""
        name = self._name(group)
        if name + PEERS not in self._defined:
            self._define(peers_filter(name, self._link.census.peers(group)))
        if name not in self._defined:
            self._define(group_filter(name))
        return name

    def update(self, groups: Collection[str]) -> None:
        census = self._link.census
        for group in groups:
            name = self._name(group)
            if name + PEERS not in self._defined:
                continue
            present, wanted = peers_in(self._defined[name + PEERS].XMLDesc()), census.peers(group)
            if not census.covers(self._link.settings.hosts):  # the others may be on a host that is silent
                own = wanted.own | present.own - wanted.others
                wanted = wanted._replace(own=own, others=(wanted.others | present.others) - own)
            if wanted != present and self._can_redefine():
                self._define(peers_filter(name, wanted))

    def remove_all_but(self, groups: Collection[str]) -> None:
        needed = set(map(self._name, groups))
        for name in sorted(self._defined):  # so each goes before its part
            if name.removesuffix(PEERS) not in needed:
                with ignoring(
                    libvirt.VIR_ERR_OPERATION_INVALID, libvirt.VIR_ERR_NO_NWFILTER
                ):  # in use, or gone
                    self._defined[name].undefine()

    @cached_property
    def _defined(self) -> dict[str, libvirt.virNWFilter]:
        filters = self._connection.listAllNWFilters()
        return {each.name(): each for each in filters if each.name().startswith(self._prefix)}

    def _name(self, group: str) -> str:
        return self._prefix + hashlib.sha256(group.encode()).hexdigest()[:24]

    def _define(self, xml: str) -> None:
        defined = self._connection.nwfilterDefineXML(xml)
        self._defined[defined.name()] = defined

    def _can_redefine(self) -> bool:
        """libvirtd 9.0 crashes if a filter changes while it has learned two addresses for any card."""
        bindings = [fromstring(each.XMLDesc()) for each in self._connection.listAllNWFilterBindings()]
        grants = Grants(self._connection)
        return not any(
            grants.has_several(mac.attrib["address"])
            for binding in bindings
            if binding.find("filterref/parameter[@name='IP']") is None
            for mac in binding.iterfind("mac")
        )
