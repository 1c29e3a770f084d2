"""`haizea update`, `haizea extend` and `haizea confirm`."""

from typing import Any

import click

from haizea_rm.cli.command import command, connect, json_option, lease_argument, server_option
from haizea_rm.cli.formatting import duration, moment
from haizea_rm.cli.output import print_json


@command("update", 'haizea update 7 -t "friday 10:00"', "haizea update 7 -n 12 --name exam")
@lease_argument
@click.option("-t", "--start", metavar="TIME", help="Move it; the duration stays.")
@click.option("-d", "--duration", metavar="DURATION", help="The whole duration, from its start.")
@click.option("--end", "--until", "end", metavar="TIME", help="The end, in place of a duration.")
@click.option("--deadline", metavar="TIME", help="Of a deadline lease.")
@click.option("-n", "--numnodes", metavar="N", help="How many VMs, even while it runs.")
@click.option("--name", help="A name to show in listings.")
@server_option
@json_option
def update(lease_id: int, as_json: bool, **changes: str | None) -> None:
    """Move, resize, rename, lengthen or shorten a lease.

    All the changes are made, or none. In a series, only this lease changes. A running lease that shrinks
    loses the VMs with the highest ids.
    """
    if all(value is None for value in changes.values()):
        raise click.UsageError("Say what to change, such as --start, --duration, --numnodes or --name.")
    _change(lease_id, as_json, **changes)


@command("extend", "haizea extend 7 30m", 'haizea extend 7 --until "today 18:00"')
@lease_argument
@click.argument("more", metavar="[DURATION]", required=False)
@click.option("--until", metavar="TIME", help="The new end, in place of a duration to add.")
@server_option
@json_option
def extend(lease_id: int, more: str | None, until: str | None, as_json: bool) -> None:
    """Give a lease more time, even while it runs."""
    if (more is None) == (until is None):
        raise click.UsageError("Give either a DURATION to add or --until TIME.")
    _change(lease_id, as_json, extend=more, end=until)


def _change(lease_id: int, as_json: bool, **changes: Any) -> None:
    lease = connect().update_lease(lease_id, **changes)
    if as_json:
        print_json(lease)
        return
    vms = f"{lease['numnodes']} {'host' if lease['hosts'] else 'VM'}{'s' * (lease['numnodes'] != 1)}"
    when = f", from {moment(lease['starts_at'])} to {moment(lease['ends_at'])}" if lease["ends_at"] else ""
    click.echo(f"Lease {lease_id} now has {vms} for {duration(lease['duration_req'])}{when}.")


@command("confirm", "haizea confirm 7")
@lease_argument
@server_option
def confirm(lease_id: int) -> None:
    """Keep a lease that was booked with --hold."""
    connect().confirm_lease(lease_id)
    click.echo(f"Lease {lease_id} is confirmed.")
