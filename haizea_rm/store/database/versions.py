"""Tells a state's format, and brings it to today's."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from haizea_rm.model.errors import InputError
from haizea_rm.store.database.schema import VERSION_TABLE


def formats(connection: Connection, what: str) -> tuple[str | None, str]:
    """The state's, if it has one yet, and the newest. Refuses a state that cannot be used, as `what`."""
    known = [
        script.revision for script in ScriptDirectory.from_config(_migrations(connection)).walk_revisions()
    ]
    found = MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE}
    ).get_current_revision()
    if found is None and inspect(connection).get_table_names():
        raise InputError(f"cannot use {what}: it is another program's database")
    if found is not None and found not in known:
        raise InputError(
            f"cannot use {what}: a newer version of haizea wrote it, in format {found}; "
            f"this version reads up to format {known[0]}"
        )
    return found, known[0]


def upgrade(connection: Connection) -> None:
    """Inside the caller's transaction."""
    command.upgrade(_migrations(connection), "head")


def _migrations(connection: Connection) -> Config:
    migrations = Config(attributes={"connection": connection})
    migrations.set_main_option("script_location", "haizea_rm.store:migrations")
    return migrations
