"""`haizea wait` and `haizea run`."""

from pathlib import Path

import click

from haizea_rm.cli.command import command, connect, json_option, lease_argument, server_option
from haizea_rm.cli.output import print_json
from haizea_rm.cli.request_file import requested
from haizea_rm.cli.request_flags import request_options, timeout_option
from haizea_rm.client.progress import STATES


@command("wait", "haizea wait 7 --timeout 10m", "haizea wait 7 --state done --state cancelled")
@lease_argument
@click.option(
    "--state",
    "states",
    type=click.Choice(list(STATES), case_sensitive=False),
    multiple=True,
    metavar="STATE",
    help="Default: active. If it is repeated, any of them will do.",
)
@timeout_option
@server_option
@json_option
def wait(lease_id: int, states: tuple[str, ...], timeout: int | None, as_json: bool) -> None:
    """Wait until a lease reaches a state.

    Exit status: 0 it has, 1 it no longer can, 124 timed out, 3 daemon unreachable.
    """
    lease = connect().wait(lease_id, *states, timeout=timeout)
    if as_json:
        print_json(lease)
    else:
        click.echo(f"Lease {lease_id} is {lease['state_name']}.")


@command(
    "run",
    "haizea run -d 30m -n 4 -- make integration-test",
    "haizea run -f cluster.yaml --earliest --addresses -- sh -c 'ssh $HAIZEA_ADDRESSES_HEAD ./job'",
)
@request_options
@timeout_option
@click.option("--addresses", is_flag=True, help="Wait until every VM has an address, too.")
@server_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def run(
    file: Path | None, timeout: int | None, addresses: bool, words: tuple[str, ...], **flags: object
) -> None:
    """Book a lease, run a command when it starts, and release it.

    START is now by default. The command gets HAIZEA_LEASE, HAIZEA_HOSTS, HAIZEA_ADDRESSES and, for each
    role, HAIZEA_HOSTS_<ROLE> and HAIZEA_ADDRESSES_<ROLE>. It is terminated if the lease ends first.
    The exit status is the command's.
    """
    from haizea_rm.cli.leases.run_command import RunCommand

    with requested(file, flags, start="now") as fields:
        status = RunCommand(connect(), words).run(fields, timeout, addresses)
    click.get_current_context().exit(status)


run.allow_interspersed_args = False  # flags after the command's name are its own, even without `--`
