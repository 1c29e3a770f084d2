"""`haizea status`."""

from collections.abc import Callable
from typing import NamedTuple

from haizea_rm.cli.command import command, connect, json_option, server_option
from haizea_rm.cli.formatting import set_aside
from haizea_rm.cli.output import print_fields, print_json, print_table
from haizea_rm.client.structs import AccountStruct, FiguresStruct, NodeStruct
from haizea_rm.model.resources import to_hundredths


class _Row(NamedTuple):
    host: str
    state: str
    offers: str
    resource: str
    figures: FiguresStruct
    shortage: float


_COLUMNS: dict[str, Callable[[_Row], object]] = {
    "Host": lambda row: row.host,
    "State": lambda row: row.state,
    "Offers": lambda row: row.offers,
    "Resource": lambda row: row.resource,
    "Running": lambda row: to_hundredths(row.figures["running"]),
    "Offered": lambda row: to_hundredths(row.figures["offered"]),
    "Free": lambda row: to_hundredths(row.figures["free"]),
    "Unavailable": lambda row: to_hundredths(row.figures["unavailable"]),
    "Total": lambda row: to_hundredths(row.figures["total"]),
    "Shortage": lambda row: to_hundredths(row.shortage) if row.shortage else "",
}


@command("status", "haizea status")
@server_option
@json_option
def status(as_json: bool) -> None:
    """Show what runs, is offered and is free on each host, and the sums over active hosts."""
    site = connect().get_status()
    if as_json:
        print_json(site)
        return
    nodes = site["nodes"]
    rows = [
        row
        for node in nodes
        for row in _rows(node["hostname"], _state(node), node["capacity"] != "fixed", node)
    ]
    active = f"{sum(node['is_active'] for node in nodes)} active"
    print_table(_COLUMNS, rows + _rows("(site)", active, any(row.offers for row in rows), site))
    print_fields({"Set aside": [set_aside(each) for each in site["set_aside"]]})


def _state(node: NodeStruct) -> str:
    if node["capacity"] == "fixed" or node["state"] != "up":
        return node["state"]
    return "lending" if node["is_active"] else "silent"


def _rows(name: str, state: str, lends: bool, account: AccountStruct) -> list[_Row]:
    offers = str(account["num_offers"]) if lends else ""
    return [
        _Row(name, state, offers, resource, figures, account["shortage"].get(resource, 0))
        for resource, figures in account["resources"].items()
    ]
