"""`haizea free` and `haizea usage`."""

import csv
import sys
from collections.abc import Callable
from typing import Any

import click

from haizea_rm.cli.command import command, connect, json_option, server_option
from haizea_rm.cli.formatting import moment
from haizea_rm.cli.output import print_rows
from haizea_rm.cli.request_flags import size_options
from haizea_rm.client.structs import AvailabilityStruct, UsageStruct
from haizea_rm.formats.files.spreadsheet import as_text

_FREE_COLUMNS: dict[str, Callable[[AvailabilityStruct], object]] = {
    "From": lambda span: moment(span["starts_at"]),
    "To": lambda span: moment(span["ends_at"]),
    "Free VMs": lambda span: span["numnodes"],
}
_USAGE_COLUMNS: dict[str, Callable[[UsageStruct], object]] = {
    "Owner": lambda use: use["owner"],
    "Period": lambda use: use["period"],
    "Node-hours": lambda use: f"{use['node_hours']:.2f}",
    "Leases": lambda use: use["leases"],
}


@command("free", "haizea free -c 4 -m 8G", 'haizea free --from "monday 8:00" --to "monday 18:00" --step 1h')
@click.option("--from", "start", metavar="TIME", help="A date or a time. Default: now.")
@click.option("--to", "end", metavar="TIME", help="Default: a week later.")
@click.option("--step", metavar="DURATION", help="A row for each step, with the least that is free in it.")
@size_options
@server_option
@json_option
def free(as_json: bool, **query: Any) -> None:
    """Show how many VMs of a size can be promised, and when.

    Preemptible work does not count as busy.
    """
    print_rows(_FREE_COLUMNS, connect().get_availability(**query), as_json, "The period is empty.")


@command("usage", "haizea usage --by month", "haizea usage --from 2027-01-01 --to 2027-04-01 --csv > q1.csv")
@click.option("--from", "start", metavar="TIME", help="A date or a time. Default: the first use.")
@click.option("--to", "end", metavar="TIME", help="Up to this date or time. Default: now.")
@click.option(
    "--by",
    type=click.Choice(["day", "week", "month", "total"], case_sensitive=False),
    help="The period of a row. Default: month.",
)
@click.option("--owner", "--user", "owner", metavar="USER", help="Only this owner's use.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@server_option
@json_option
def usage(as_csv: bool, as_json: bool, **query: str | None) -> None:
    """Show the node-hours used, by owner and period."""
    if as_csv and as_json:
        raise click.UsageError("Give either --csv or --json.")
    rows = connect().get_usage(**query)
    if as_csv:
        writer = csv.DictWriter(
            sys.stdout, UsageStruct.__annotations__, extrasaction="ignore", lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows({**row, "owner": as_text(row["owner"])} for row in rows)
    else:
        print_rows(_USAGE_COLUMNS, rows, as_json, "No use in this period.")
