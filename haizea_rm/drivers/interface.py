"""What a driver must do."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol, TypeAlias

from haizea_rm.drivers.group import Group
from haizea_rm.model.hosts import Host
from haizea_rm.model.request import Request, Role

VmKey: TypeAlias = tuple[int, int]
"""A lease's id and a VM's. They identify it on any host and across restarts."""


class Guest(NamedTuple):
    """One VM as a driver sees it."""

    lease_id: int
    vm_id: int
    role: Role  # its size and image
    host: Host
    request: Request
    source: Host | None = None  # while it migrates, the host that it comes from
    last: bool = False  # for `stop`: the lease is over, not about to be tried again, so `keep_disk` applies
    hurry: bool = False  # for `stop`: it is not at work, and no time is planned for a shutdown
    group: Group | None = None  # for `start` and `resume`

    def __str__(self) -> str:
        return f"lease {self.lease_id}: VM {self.vm_id} on {self.host.name}"


class Presence(StrEnum):
    RUNNING = "running"
    SAVED = "saved"
    REMAINS = "remains"  # it does not run and cannot be resumed, but something of it is left


class Survey(NamedTuple):
    """What a host has of this site's."""

    vms: Mapping[VmKey, Presence]
    images: Mapping[str, int] | None = None  # MB by name, of those in its cache, if the driver keeps one


class DriverError(Exception):
    """A call failed. The text is the cause, which the lease's owner will read."""


class Listener(Protocol):
    """Told, on the reactor, what happens on hosts unasked."""

    def vm_ended(self, vm: VmKey, host: Host, crash: str) -> None:
        """Never for an end that a driver call caused. `crash` is empty if the guest powered itself off."""

    def reconnected(self, host: Host) -> None:
        """Events may have been missed."""


class Driver(Protocol):
    """Each call is a coroutine on the reactor: it may await Deferreds, and must never block.

    A call returns once its work is done, or raises DriverError, within a time limit. Any call may be
    repeated, even by a daemon that was killed in the middle of it, and then only finishes what is
    missing. Calls for different VMs overlap; for one VM only `stop` overlaps another call.
    """

    def amend(self, request: Request) -> Request:
        """At booking: the request as this driver would carry it out, or an InputError naming the field."""

    def watch(self, listener: Listener) -> None: ...

    def address(self, vm: VmKey) -> str:
        """Where the running VM can be reached, if that is known yet. Asks no host."""

    async def start(self, guest: Guest) -> None:
        """Boot the VM from its image, which is fetched first if the host lacks it."""

    async def suspend(self, guest: Guest) -> None:
        """Save its memory on its host, and free its cores and memory."""

    async def migrate(self, guest: Guest) -> None:
        """Move the saved VM from `guest.source` to `guest.host`."""

    async def resume(self, guest: Guest) -> None:
        """Run it again from its saved memory."""

    async def move(self, guest: Guest) -> None:
        """Move the running VM from `guest.source` to `guest.host`. If that fails, it runs on where it was."""

    async def stop(self, guest: Guest) -> None:
        """End the VM in whatever state it is, and leave nothing on `guest.host` or `guest.source`.

        A VM that does not exist is no error. A call in flight for this VM should be cut short, and
        then raise DriverError; if it succeeds instead, `stop` is called once more after it.
        """

    async def transfer(self, image: str, size: int, hosts: Sequence[Host]) -> None:
        """Put the image, of so many MB, into the hosts' caches."""

    async def evict(self, image: str, host: Host) -> None:
        """Take the image out of the host's cache, unless a VM there rests on it."""

    async def probe(self, host: Host) -> None:
        """The health check."""

    async def survey(self, host: Host, expected: Sequence[Guest]) -> Survey | None:
        """None if the driver cannot tell. One that cannot list VMs looks for the expected ones only."""

    async def discard(self, vm: VmKey, host: Host) -> None:
        """Destroy a leftover that a survey found and that no lease has there."""

    async def close(self) -> None:
        """Let go of the hosts, and leave their VMs running."""
