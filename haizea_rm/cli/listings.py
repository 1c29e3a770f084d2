"""`haizea list`, `haizea queue` and `haizea hosts`."""

from collections.abc import Callable

import click

from haizea_rm.cli.command import command, connect, json_option, server_option
from haizea_rm.cli.output import print_rows
from haizea_rm.cli.words import duration, moment, state_of
from haizea_rm.client.structs import HostStruct, LeaseStruct
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import FINISHED, State

_STATES = {state.label: state for state in State}

_LEASE_COLUMNS: dict[str, Callable[[LeaseStruct], object]] = {
    "ID": lambda lease: lease["id"],
    "Type": lambda lease: lease["type"],
    "State": state_of,
    "Starting time": lambda lease: moment(lease["starts_at"]) or "-",
    "Duration": lambda lease: duration(lease["duration_req"]),
    "Nodes": lambda lease: lease["numnodes"],
    "Owner": lambda lease: lease["owner"],
    "Name": lambda lease: lease["name"],
}
_QUEUE_COLUMNS = _LEASE_COLUMNS | {"Reason": lambda lease: lease["reason"]}
_HOST_COLUMNS: dict[str, Callable[[HostStruct], object]] = {
    "ID": lambda host: host["id"],
    "Hostname": lambda host: host["name"],
    "CPUs": lambda host: f"{host['cpu']:g}",
    "Mem": lambda host: host["mem"],
    "State": lambda host: host["state"],
    "Resources": lambda host: ",".join(f"{name}={count}" for name, count in host["resources"].items()),
    "Tags": lambda host: ",".join(host["tags"]),
    "Reason": lambda host: host["reason"],
}


@command("list", "haizea list --type AR", "haizea list --state done --json")
@click.option(
    "--state",
    type=click.Choice(list(_STATES), case_sensitive=False),
    metavar="STATE",
    help="Only leases in this state, such as queued, active or done.",
)
@click.option(
    "--type",
    "kind",
    type=click.Choice([kind.value for kind in LeaseType], case_sensitive=False),
    help="Only reservations, immediate or best-effort leases.",
)
@click.option("--owner", metavar="USER", help="Only this owner's leases.")
@click.option("-a", "--all", "--finished", "finished", is_flag=True, help="Include finished leases.")
@server_option
@json_option
def list_leases(
    state: str | None, kind: str | None, owner: str | None, finished: bool, as_json: bool
) -> None:
    """List the leases that have not finished."""
    filters: dict[str, object] = {"type": kind, "owner": owner, "finished": finished}
    if state:
        filters |= {"state": _STATES[state].value, "finished": finished or _STATES[state] in FINISHED}
    leases = connect().get_leases(**{key: value for key, value in filters.items() if value is not None})
    print_rows(_LEASE_COLUMNS, list(leases), as_json, "No leases.")


@command("queue", "haizea queue")
@server_option
@json_option
def queue(as_json: bool) -> None:
    """List waiting work in order, and what it waits for."""
    print_rows(_QUEUE_COLUMNS, connect().get_queue(), as_json, "Queue is empty.")


@command("hosts", "haizea hosts")
@server_option
@json_option
def hosts(as_json: bool) -> None:
    """List the hosts and their capacity."""
    print_rows(_HOST_COLUMNS, connect().get_hosts(), as_json, "No hosts.")
