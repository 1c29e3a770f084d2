"""`haizea login` and `haizea logout`."""

import sys

import click

from haizea_rm.cli.command import command, server_option
from haizea_rm.model.errors import InputError

LONGEST_TOKEN = 1024


@command(
    "login", "haizea login ana -s head.lab.example", "haizea login ci -s head --ca-file ca.pem < ci.token"
)
@click.argument("name", required=False)
@server_option
def login(name: str | None) -> None:
    """Sign in, and remember the daemon and the token.

    The token is asked for, or read from standard input. It is only ever sent to this daemon.
    """
    from haizea_rm.client.login import find_login, save_login
    from haizea_rm.client.rpc import Client

    given = click.get_current_context().meta
    target = find_login(given.get("server"), given.get("ca_file"), signing_in=True)
    if name or not target.token:
        target = target._replace(name=(name or _ask_name()).strip(), token=_read_token())
    caller = Client(target).whoami()
    if not caller["name"]:
        save_login(target._replace(name="", token=""))
        click.echo(f"{target.server} needs no sign-in. It is now your default daemon.")
    else:
        save_login(target._replace(name=caller["name"]))
        click.echo(
            f"Signed in to {target.server} as {caller['name']}{', an operator' if caller['admin'] else ''}."
        )


def _ask_name() -> str:
    if not sys.stdin.isatty():
        raise InputError("say who you are: haizea login NAME")
    return str(click.prompt("Name", err=True))


def _read_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True)).strip()
    return sys.stdin.buffer.read(LONGEST_TOKEN).decode("utf-8-sig", "replace").strip()


@command("logout", "haizea logout")
def logout() -> None:
    """Forget the daemon and the token that login kept."""
    from haizea_rm.client.login import forget_login

    click.echo("Signed out." if forget_login() else "You were not signed in.")
