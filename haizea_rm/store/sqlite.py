"""Opens a state file: only if it is ours and sound, and in today's format."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.store.formats import formats, upgrade

BUSY_TIMEOUT = 0.5  # seconds that a write waits for another program's lock; the whole daemon waits with it
COMMAND_TIMEOUT = 20  # a command can afford to wait for a busy daemon
CHECKED_SIZE = 256 * 2**20  # the check reads every page, and a long history must not slow a restart


@contextmanager
def open_file(path: Path, *, alone: bool) -> Iterator[Connection]:
    with ExitStack() as stack:
        with _explained(path):
            if alone:
                stack.enter_context(lock(path))
            _create(path.resolve())
            _require_writable(path)
            with read_file(path) as (_, found, newest):
                pass
            url = URL.create("sqlite", database=str(path))
            connection = stack.enter_context(_connection(url, BUSY_TIMEOUT if alone else COMMAND_TIMEOUT))
            _make_private(path)
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("PRAGMA synchronous=FULL")
            if found != newest:
                if found and not alone:  # never upgrade it under an older daemon
                    stack.enter_context(lock(path))
                # Python's sqlite3 begins no transaction for a schema change, and a kill must not leave half.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                upgrade(connection)
            connection.commit()
        yield connection


@contextmanager
def inspect_file(path: Path) -> Iterator[Connection | None]:
    with ExitStack() as stack:
        readable = None
        with _explained(path):
            TemporaryFile(dir=path.parent).close()
            if path.exists():
                _require_writable(path)
                connection, found, newest = stack.enter_context(read_file(path))
                readable = connection if found == newest else None
        yield readable


@contextmanager
def read_file(path: Path) -> Iterator[tuple[Connection, str | None, str]]:
    """A connection that changes nothing, the file's format if it has one yet, and the newest."""
    # One that may write would fold a log into the file as it closes; one that may not would leave a new log.
    mode = "ro" if Path(f"{path.resolve()}-wal").exists() else "rw"
    url = URL.create("sqlite", database=path.absolute().as_uri(), query={"mode": mode, "uri": "true"})
    with ExitStack() as stack:
        with _explained(path):
            connection = stack.enter_context(_connection(url, COMMAND_TIMEOUT))
            connection.exec_driver_sql("PRAGMA query_only=ON")
            found, newest = _formats(connection, path)
            connection.rollback()
        yield connection, found, newest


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
def lock(path: Path) -> Iterator[None]:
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


def _require_writable(path: Path) -> None:
    """SQLite would settle for reading. Opening it to find out would drop this process's locks on it."""
    if path.is_dir() or not os.access(path, os.R_OK | os.W_OK):
        code = errno.EISDIR if path.is_dir() else errno.EACCES
        raise OSError(code, os.strerror(code))


def _connection(url: URL, timeout: float) -> Connection:
    return create_engine(url, poolclass=NullPool, connect_args={"timeout": timeout}).connect()


def _make_private(path: Path) -> None:
    """It holds users' data, and one restored from a backup may be open to all."""
    for file in (Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")):
        with suppress(FileNotFoundError):
            if (mode := file.stat().st_mode) & stat.S_IRWXO:
                file.chmod(mode & stat.S_IRWXU)


def _formats(connection: Connection, path: Path) -> tuple[str | None, str]:
    found = formats(connection, f"the state file {path}")
    if (
        path.stat().st_size <= CHECKED_SIZE
        and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok"
    ):
        raise InputError(f"cannot use the state file {path}: it is damaged; restore it from a backup")
    return found
