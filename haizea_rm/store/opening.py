"""Opens a state file: only if it is ours and sound, and in today's format."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.store.schema import VERSION_TABLE

BUSY_TIMEOUT = 0.5  # seconds that a write waits for another program's lock; the whole daemon waits with it
COMMAND_TIMEOUT = 20  # a command can afford to wait for a busy daemon
CHECKED_SIZE = 256 * 2**20  # the check reads every page, and a long history must not slow a restart


@contextmanager
def open_state(path: Path, *, alone: bool = True) -> Iterator[Connection]:
    """The daemon opens it `alone`. Commands open it whether or not a daemon has."""
    with ExitStack() as stack:
        with _explained(path):
            if alone:
                stack.enter_context(_lock(path))
            _create(path.resolve())
            connection = stack.enter_context(_connect(path, BUSY_TIMEOUT if alone else COMMAND_TIMEOUT))
            found, newest = _formats(connection, path)
            _make_private(path)
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("PRAGMA synchronous=FULL")
            if found != newest:
                if found and not alone:  # never upgrade it under an older daemon
                    stack.enter_context(_lock(path))
                # Python's sqlite3 begins no transaction for a schema change, and a kill must not leave half.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                command.upgrade(_migrations(connection), "head")
            connection.commit()
        yield connection


@contextmanager
def inspect_state(path: Path) -> Iterator[Connection | None]:
    """Fails where `open_state` would, but changes nothing. None if it is yet to be made or upgraded."""
    with ExitStack() as stack:
        readable = None
        with _explained(path):
            TemporaryFile(dir=path.parent).close()
            if path.exists():
                connection = stack.enter_context(_connect(path, COMMAND_TIMEOUT))
                connection.exec_driver_sql("PRAGMA query_only=ON")
                found, newest = _formats(connection, path)
                connection.rollback()
                readable = connection if found == newest else None
        yield readable


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write the state file {path}: {error.strerror}. "
            "Its folder must exist and be writable; or set `state` to another file"
        ) from error
    except DBAPIError as error:
        raise InputError(f"cannot use the state file {path}: {error.orig}") from error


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


def _create(path: Path) -> None:
    """One that root makes goes to its folder's owner, so that `sudo haizea user add` locks no service out."""
    with (
        suppress(FileExistsError),
        open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        if os.geteuid() == 0:
            folder = path.parent.stat()
            with suppress(PermissionError):  # as on NFS
                os.fchown(file.fileno(), folder.st_uid, folder.st_gid)


def _connect(path: Path, timeout: float) -> Connection:
    os.close(os.open(path, os.O_RDWR))  # SQLite would settle for reading
    url = URL.create("sqlite", database=str(path))
    return create_engine(url, poolclass=NullPool, connect_args={"timeout": timeout}).connect()


def _make_private(path: Path) -> None:
    """It holds users' data, and one restored from a backup may be open to all."""
    for file in (Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")):
        with suppress(FileNotFoundError):
            if (mode := file.stat().st_mode) & stat.S_IRWXO:
                file.chmod(mode & stat.S_IRWXU)


def _migrations(connection: Connection) -> Config:
    migrations = Config(attributes={"connection": connection})
    migrations.set_main_option("script_location", "haizea_rm.store:migrations")
    return migrations


def _formats(connection: Connection, path: Path) -> tuple[str | None, str]:
    """The file's, if it has one yet, and the newest. Refuses a file that cannot be used."""
    known = [
        script.revision for script in ScriptDirectory.from_config(_migrations(connection)).walk_revisions()
    ]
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
    return found, known[0]
