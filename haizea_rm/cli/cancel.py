"""`haizea cancel`, and the original's `haizea-cancel-lease`."""

import click

from haizea_rm.cli.command import command, connect, report, server_option
from haizea_rm.client.errors import UnreachableError
from haizea_rm.model.errors import HaizeaError


@command("cancel", "haizea cancel 7 8")
@click.argument("ids", metavar="ID...", type=int, nargs=-1, required=True)
@server_option
def cancel(ids: tuple[int, ...]) -> None:
    """Cancel leases and end their VMs.

    Every id is tried, even if one is refused.
    """
    client = connect()
    status = 0
    for lease_id in ids:
        try:
            client.cancel_lease(lease_id)
        except UnreachableError:
            raise
        except HaizeaError as error:
            status = max(status, report(error))
        else:
            click.echo(f"Lease {lease_id} is cancelled.")
    click.get_current_context().exit(status)


@command("haizea-cancel-lease", "haizea-cancel-lease -l 7")
@click.option("-l", "--lease", metavar="ID", type=int, required=True, help="The lease.")
@server_option
def cancel_lease(lease: int) -> None:
    """Cancel a lease and end its VMs. Prints nothing when it succeeds."""
    connect().cancel_lease(lease)
