"""`haizea backup` and `haizea restore`. They work on the store itself, with no daemon and no token."""

from pathlib import Path

import click

from haizea_rm.cli.command import command, config_option

_file_argument = click.argument("file", type=click.Path(path_type=Path))


@command("backup", "haizea backup haizea-$(date +%F).db --config site.yaml")
@_file_argument
@config_option
def backup(file: Path, config: Path | None) -> None:
    """Copy the state into a new file, also while the daemon runs."""
    from haizea_rm.formats.config import load_config
    from haizea_rm.store.copying import back_up

    back_up(state := load_config(config).state, file)
    click.echo(f"{state} is backed up in {file}.")


@command(
    "restore",
    "haizea restore haizea-2027-03-01.db --config site.yaml",
    "haizea restore /var/lib/haizea/haizea.db --config site-on-postgresql.yaml",
)
@_file_argument
@config_option
def restore(file: Path, config: Path | None) -> None:
    """Restore a backup, or copy a SQLite state into PostgreSQL.

    The file is copied into the configuration's state, which must have no leases and no users. No daemon
    may run on either.
    """
    from haizea_rm.formats.config import load_config
    from haizea_rm.store import copying

    copying.restore(file, state := load_config(config).state)
    click.echo(f"{file} is copied into {state}.")
