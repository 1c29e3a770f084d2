"""Opens a state file: alone, only if it is ours and sound, and in today's format."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.store.schema import VERSION_TABLE

BUSY_TIMEOUT = 0.5  # seconds that a write waits for another program's lock; the whole daemon waits with it
CHECKED_SIZE = 256 * 2**20  # the check reads every page, and a long history must not slow a restart


@contextmanager
def open_state(path: Path) -> Iterator[Connection]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock(path))
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            url = URL.create("sqlite", database=str(path))
            engine = create_engine(url, poolclass=NullPool, connect_args={"timeout": BUSY_TIMEOUT})
            connection = stack.enter_context(engine.connect())
            _prepare(connection, path)
        except OSError as error:
            raise InputError(
                f"cannot write the state file {path}: {error.strerror}. "
                "Its folder must exist and be writable; or set `state` to another file"
            ) from error
        except DBAPIError as error:
            raise InputError(f"cannot use the state file {path}: {error.orig}") from error
        yield connection


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    """The lock dies with the process. It has a file of its own, out of the way of SQLite's locks."""
    with open(f"{path.resolve()}.lock", "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(
                f"the state file {path} is in use: another daemon is already running on it"
            ) from None
        yield


def _prepare(connection: Connection, path: Path) -> None:
    migrations = Config(attributes={"connection": connection})
    migrations.set_main_option("script_location", "haizea_rm.store:migrations")
    known = [script.revision for script in ScriptDirectory.from_config(migrations).walk_revisions()]
    found = MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE}
    ).get_current_revision()
    if found is None and inspect(connection).get_table_names():
        raise InputError(f"cannot use the state file {path}: it is another program's database")
    if found is not None and found not in known:
        raise InputError(
            f"cannot use the state file {path}: a newer version of haizea wrote it, in format {found}; "
            f"this version reads up to format {known[0]}"
        )
    if (
        path.stat().st_size <= CHECKED_SIZE
        and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok"
    ):
        raise InputError(f"cannot use the state file {path}: it is damaged; restore it from a backup")

    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    connection.exec_driver_sql("PRAGMA synchronous=FULL")
    if found != known[0]:
        # Python's sqlite3 begins no transaction for a schema change, and a kill must not leave half of one.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        command.upgrade(migrations, "head")
    connection.commit()
