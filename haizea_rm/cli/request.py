"""`haizea request`. Values go to the daemon as they were typed: it knows the site's zone, and checks them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from haizea_rm.cli.command import command, connect, json_option, server_option
from haizea_rm.cli.output import print_json, warn
from haizea_rm.formats.files import MB, in_file, read_text
from haizea_rm.formats.guest_data import parse_ssh_keys, parse_user_data
from haizea_rm.model.errors import HaizeaError, InputError
from haizea_rm.model.request import OnPreempt


def _items(values: tuple[str, ...]) -> list[str]:
    """A flag may be repeated, or list several items between commas."""
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _amounts(values: tuple[str, ...]) -> dict[str, str]:
    amounts = {}
    for item in _items(values):
        name, _, amount = (part.strip() for part in item.partition("="))
        if not name or not amount:
            raise click.BadParameter(f"{item!r} is not NAME=COUNT, such as gpu=2")
        if name in amounts:
            raise click.BadParameter(f"{name!r} is given twice")
        amounts[name] = amount
    return amounts


def _content(path: Path, parse: Callable[[object], str]) -> str:
    """Checked here, so that a private key given by mistake never leaves this machine."""
    try:
        return parse(read_text(path.expanduser(), MB))
    except InputError as error:
        raise in_file(path, error) from None


@command(
    "request",
    'haizea request -t "tomorrow 14:00" -d 2h -n 4 -m 2G --name lab',
    "haizea request -t best_effort -d 90m -r gpu=1 --tag a100",
)
@click.option(
    "-t",
    "--start",
    required=True,
    metavar="START",
    help='now, best_effort, or a time in the site\'s zone: "2027-03-01 14:00", +2h, "friday 2pm".',
)
@click.option("-d", "--duration", required=True, metavar="DURATION", help="90m, 2h30m, 01:30:00, unlimited.")
@click.option("-n", "--numnodes", metavar="N", help="How many VMs. Default: 1.")
@click.option("-c", "--cpu", metavar="CORES", help="Cores of each VM; 0.5 is half a core. Default: 1.")
@click.option("-m", "--mem", metavar="SIZE", help="Memory of each VM: MB, or 512M, 4G. Default: 1024.")
@click.option("-i", "--vmimage", metavar="IMAGE", help="The disk image.")
@click.option("-z", "--vmimagesize", metavar="SIZE", help="The disk image's size.")
@click.option("--disk", metavar="SIZE", help="Disk of each VM. Default: the image's size.")
@click.option(
    "--keep-disk", is_flag=True, default=None, help="Leave the VMs' disks on their hosts at the end."
)
@click.option(
    "--ssh-key",
    "key_files",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="FILE",
    help="Public keys that may log in to the VMs. May be repeated.",
)
@click.option(
    "--user-data", type=click.Path(path_type=Path), metavar="FILE", help="For cloud-init in the VMs."
)
@click.option(
    "-r",
    "--resource",
    "resources",
    multiple=True,
    metavar="NAME=COUNT",
    callback=lambda ctx, option, values: _amounts(values) or None,
    help="Something countable that each VM needs. May be repeated.",
)
@click.option(
    "--tag",
    "--tags",
    "tags",
    multiple=True,
    metavar="TAG",
    callback=lambda ctx, option, values: _items(values) or None,
    help="Use only hosts with this tag. May be repeated.",
)
@click.option("--name", help="A name to show in listings.")
@click.option(
    "--preemptible/--non-preemptible",
    default=None,
    help="Whether best-effort work gives way to promises. Default: it does.",
)
@click.option(
    "--on-preempt",
    type=click.Choice([choice.value for choice in OnPreempt], case_sensitive=False),
    help="What happens to work that gives way. Default: suspend.",
)
@click.option("--request-id", metavar="KEY", help="A retry with the same key books nothing new.")
@server_option
@json_option
def request(as_json: bool, key_files: tuple[Path, ...], user_data: Path | None, **fields: object) -> None:
    """Ask for a lease.

    A start time makes a reservation, and `now` an immediate lease: both are promised or refused at
    once. With `best_effort` the lease waits in the queue.
    """
    fields["ssh_key"] = "\n".join(_content(path, parse_ssh_keys) for path in key_files) or None
    fields["user_data"] = user_data and _content(user_data, parse_user_data)
    client = connect()
    lease_id = client.create_lease({key: value for key, value in fields.items() if value is not None})
    if as_json:
        print_json(client.get_lease(lease_id))
    else:
        click.echo(f"Lease submitted correctly.\nLease ID: {lease_id}")
        with suppress(HaizeaError):  # it is booked, and the exit status must say so
            if note := client.get_lease(lease_id)["note"]:
                warn(f"Note: {note}")
