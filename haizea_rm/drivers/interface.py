"""What a driver must do for one VM."""

from typing import NamedTuple, Protocol

from haizea_rm.model.hosts import Host
from haizea_rm.model.request import Request, Role


class Guest(NamedTuple):
    """One VM as a driver sees it. The two ids identify it, on any host and across restarts."""

    lease_id: int
    vm_id: int
    role: Role  # its size and image
    host: Host
    request: Request
    source: Host | None = None  # while it migrates, the host that it comes from

    def __str__(self) -> str:
        return f"lease {self.lease_id}: VM {self.vm_id} on {self.host.name}"


class DriverError(Exception):
    """A call failed. The text is the cause, which the lease's owner will read."""


class Driver(Protocol):
    """Each call is a coroutine on the reactor: it may await Deferreds, and must never block.

    A call returns once its work is done, or raises DriverError. Any call may be repeated, even by a
    daemon that was killed in the middle of it, and then only finishes what is missing. Calls for
    different VMs overlap; for one VM only `stop` overlaps another call.
    """

    async def start(self, guest: Guest) -> None:
        """Boot the VM from its image."""

    async def suspend(self, guest: Guest) -> None:
        """Save its memory on its host, and free its cores and memory."""

    async def migrate(self, guest: Guest) -> None:
        """Move the saved VM from `guest.source` to `guest.host`."""

    async def resume(self, guest: Guest) -> None:
        """Run it again from its saved memory."""

    async def stop(self, guest: Guest) -> None:
        """End the VM in whatever state it is, and leave nothing on `guest.host` or `guest.source`.

        A VM that does not exist is no error. A call in flight for this VM should be cut short, and
        then raise DriverError; if it succeeds instead, `stop` is called once more after it.
        """
