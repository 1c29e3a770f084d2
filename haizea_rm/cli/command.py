"""What every command shares: the common flags, and errors turned into messages and exit statuses."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from haizea_rm.cli.output import warn
from haizea_rm.client.errors import UnreachableError, WaitTimeoutError
from haizea_rm.model.errors import HaizeaError, InputError, NotFoundError

if TYPE_CHECKING:
    from haizea_rm.client.rpc import Client

Declared = TypeVar("Declared", bound=Callable[..., Any])

REFUSED, BAD_INPUT, UNREACHABLE, TIMED_OUT, INTERRUPTED = 1, 2, 3, 124, 130
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    """`ctx.meta` is shared, so the flag may stand before the subcommand or after it."""
    if value:
        ctx.meta[str(option.name)] = value


debug_option = click.option(
    "-D", "--debug", is_flag=True, expose_value=False, callback=_remember, help="Show an error's traceback."
)
_server_option = click.option(
    "-s",
    "--server",
    metavar="URL",
    expose_value=False,
    callback=_remember,
    help="The daemon: HOST, HOST:PORT or a URL; with a standby, both with a comma between. "
    "Default: $HAIZEA_SERVER, your login's, or this machine.",
)
_ca_option = click.option(
    "--ca-file",
    metavar="FILE",
    expose_value=False,
    callback=_remember,
    help="The authority that signed the daemon's certificate. Default: $HAIZEA_CA_FILE, or the system's.",
)
config_option = click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The site's configuration, YAML or Haizea's INI. Default: four simulated hosts.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
lease_argument = click.argument("lease_id", metavar="ID", type=int)


def server_option(declared: Declared) -> Declared:
    """The flags that say how to reach the daemon."""
    return _server_option(_ca_option(declared))


def connect(timeout: float = 30) -> "Client":
    from haizea_rm.client.login import find_login
    from haizea_rm.client.rpc import Client

    given = click.get_current_context().meta
    login = find_login(given.get("server"), given.get("ca_file"))
    # Old scripts name the dialect of Haizea 1.0, beside which the daemon speaks ours.
    return Client(
        login.at(each._replace(path=re.sub(r"/1\.0/*$", "/", each.path)) for each in login.addresses),
        timeout=timeout,
    )


def series_of(client: "Client", lease_id: int) -> int:
    """People name a series by any of its leases."""
    series = client.get_lease(lease_id)["series"]
    if series is None:
        raise NotFoundError(f"lease {lease_id} is not part of a series")
    return series


def report(error: Exception) -> int:
    """Tell the user, and return the exit status that the error calls for."""
    if click.get_current_context().meta.get("debug"):
        sys.excepthook(type(error), error, error.__traceback__)
    warn(f"Error: {error}")
    if isinstance(error, UnreachableError):
        return UNREACHABLE
    if isinstance(error, WaitTimeoutError):
        return TIMED_OUT
    return BAD_INPUT if isinstance(error, InputError) else REFUSED


@contextmanager
def reporting(ctx: click.Context) -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale's encoding
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly
    except (HaizeaError, OSError) as error:
        ctx.exit(report(error))
    except KeyboardInterrupt:
        ctx.exit(INTERRUPTED)


class Command(click.Command):
    """Runs as a subcommand of `haizea` or, under one of the original's hyphenated names, alone."""

    def invoke(self, ctx: click.Context) -> Any:
        with reporting(ctx):
            return super().invoke(ctx)


def examples(*lines: str) -> str:
    """An epilog for `--help`; `\\b` keeps click from rewrapping it."""
    return "\n  ".join(["\b\nExamples:" if len(lines) > 1 else "\b\nExample:", *lines])


def command(name: str, *example: str) -> Callable[[Callable[..., None]], Command]:
    declare = click.command(name, cls=Command, epilog=examples(*example), context_settings=SETTINGS)
    return lambda function: debug_option(declare(function))
