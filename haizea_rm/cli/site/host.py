"""`haizea host`."""

import click

from haizea_rm.cli.command import Command, command, connect, examples, json_option, server_option
from haizea_rm.cli.formatting import answers, history, set_aside
from haizea_rm.cli.output import print_fields, print_json
from haizea_rm.model.errors import NotFoundError
from haizea_rm.model.hosts import HostState


def _state_command(name: str, state: HostState, summary: str) -> Command:
    @click.argument("patterns", metavar="NAME...", nargs=-1, required=True)
    @click.option("--reason", default="", help="Why, for whoever lists the hosts.")
    @server_option
    @json_option
    def set_state(patterns: tuple[str, ...], reason: str, as_json: bool) -> None:
        _set_state(patterns, state, reason, as_json)

    set_state.__doc__ = summary
    return command(name, f"haizea host {name} node1 'node[3-4]' --reason 'new disks'")(set_state)


def _set_state(patterns: tuple[str, ...], state: HostState, reason: str, as_json: bool) -> None:
    from haizea_rm.formats.values.hostnames import parse_host_names

    names = list(dict.fromkeys(name for pattern in patterns for name in parse_host_names(pattern)))
    client = connect()
    if len(names) > 1:  # a mistyped name must not leave the work half done
        known = {each["name"].lower() for each in client.get_hosts()}
        if unknown := next((name for name in names if name.lower() not in known), None):
            raise NotFoundError(f"there is no host {unknown!r}; nothing has changed")
    lost: set[int] = set()
    moved: set[int] = set()
    at_risk: set[int] = set()
    for name in names:
        effect = client.set_host_state(name, state.value, reason)
        lost.update(effect["lost"])
        at_risk = at_risk.difference(effect["moved"]).union(effect["at_risk"]) - lost
        moved = moved.union(effect["moved"]) - at_risk - lost
        if not as_json:
            click.echo(f"Host {name} is {state}.")
    if as_json:
        print_json({"moved": sorted(moved), "at_risk": sorted(at_risk), "lost": sorted(lost)})
    else:
        print_fields(
            {
                "Leases moved": _listed(moved),
                "Leases at risk": _listed(at_risk),
                "Leases cut off": _listed(lost) if lost else "",
            }
        )


def _listed(ids: set[int]) -> str:
    return ", ".join(map(str, sorted(ids))) or "none"


@command("show", "haizea host show node1")
@click.argument("name")
@server_option
@json_option
def show(name: str, as_json: bool) -> None:
    """Give a host's state, who changed it, and what is set aside on it."""
    found = connect().get_host(name)
    if as_json:
        print_json(found)
    else:
        print_fields(
            {
                "Host": found["name"],
                "State": found["state"],
                "Marked": "" if found["marked"] == found["state"] else found["marked"],
                "Answers": answers(found),
                "Reason": found["reason"],
                "Set aside": [set_aside(each) for each in found["set_aside"]],
                "History": history(found["history"]),
            }
        )


@command("discard", "haizea host discard node1 7 2")
@click.argument("name")
@click.argument("lease_id", metavar="LEASE", type=int)
@click.argument("vm_id", metavar="VM", type=int)
@server_option
def discard(name: str, lease_id: int, vm_id: int) -> None:
    """Destroy a VM that is set aside on a host, with its disk."""
    connect().discard_vm(name, lease_id, vm_id)
    click.echo(f"VM {vm_id} of lease {lease_id} on {name} is discarded.")


@click.group(
    commands=[
        _state_command("drain", HostState.DRAINING, "Move promises off hosts, and let running VMs finish."),
        _state_command("down", HostState.DOWN, "Give hosts up, with the VMs that run there."),
        _state_command("up", HostState.UP, "Put hosts back into use."),
        show,
        discard,
    ],
    epilog=examples("haizea host drain 'node[1-2]' --reason 'new disks'", "haizea host up node1 node2"),
)
def host() -> None:
    """Take hosts out of use, and put them back."""
