"""Keeps groups of VMs apart on a shared bridge, with libvirt's network filters.

The MAC addresses of a group's cards share a block, so a host needs no list of the VMs on other hosts. A card
may use one IP address. At first its host learns that from DHCP. A host to which it moves has seen no DHCP
exchange, so there the card is pinned to the address that it had.
"""
