"""Opens a state file: only if it is ours and sound, and in today's format."""

import errno
import logging
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.errors import InputError
from haizea_rm.store.database import schema, sqlite_files
from haizea_rm.store.database.file_watch import HEADER_SIZE, Header, HeldFile
from haizea_rm.store.database.sqlite_files import beside, lock
from haizea_rm.store.database.transactions import cause_of
from haizea_rm.store.database.versions import formats, upgrade

log = logging.getLogger(__name__)

BUSY_TIMEOUT = 0.5  # seconds that a write waits for another program's lock; the whole daemon waits with it
COMMAND_TIMEOUT = 20  # a command can afford to wait for a busy daemon
CHECKED_SIZE = 256 * 2**20  # the check reads every page, and a long history must not slow a restart

_RESTORE = "restore a backup with `haizea restore FILE --replace`"
_held: set[Path] = set()  # closing any descriptor of one would drop this process's locks on it


@contextmanager
def open_file(path: Path, *, alone: bool) -> Iterator[Connection]:
    with ExitStack() as stack:
        with explained(path):
            if alone:
                stack.enter_context(lock(path))
            if not _is_there(path):
                _create(path.resolve())
            with read_file(path) as (_, found, newest):
                pass
            if alone:
                descriptor = stack.enter_context(_holding(path))
            elif found != newest:  # never upgrade it under an older daemon
                stack.enter_context(lock(path))
            _make_private(path)
            connection = stack.enter_context(_writer(path, BUSY_TIMEOUT if alone else COMMAND_TIMEOUT))
            if found != newest:
                _upgrade(connection)
            if alone:
                _vacuum_if_due(connection)
                stack.enter_context(_watching(path, descriptor, connection))
        yield connection


@contextmanager
def inspect_file(path: Path) -> Iterator[Connection | None]:
    with ExitStack() as stack:
        readable = None
        with explained(path):
            TemporaryFile(dir=path.parent).close()
            if _is_there(path):
                connection, found, newest = stack.enter_context(read_file(path))
                readable = connection if found == newest else None
        yield readable


@contextmanager
def read_file(path: Path) -> Iterator[tuple[Connection, str, str]]:
    """A connection that changes nothing, the file's format, and the newest."""
    # One that may write would fold a log into the file as it closes; one that may not would leave a new log.
    mode = "ro" if beside(path, sqlite_files.LOG).exists() else "rw"
    with ExitStack() as stack:
        with explained(path):
            _require_own_log(path)
            connection = stack.enter_context(_connection(path, mode, COMMAND_TIMEOUT))
            connection.exec_driver_sql("PRAGMA query_only=ON")
            found, newest = _formats(connection, path)
            connection.rollback()
        yield connection, found, newest


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write the state file {path}: {error.strerror}. "
            "Its folder must exist and be writable; or set `state` to another file"
        ) from error
    except (DBAPIError, sqlite3.Error) as error:
        raise _refusal(path, cause_of(error)) from error


def database_of(connection: Connection) -> sqlite3.Connection:
    database = connection.connection.driver_connection
    assert isinstance(database, sqlite3.Connection)
    return database


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"cannot use the state file {path}: {cause}")


def _is_there(path: Path) -> bool:
    """False for a new site. Refuses what is left of an old one."""
    if (rescued := beside(path, sqlite_files.RESCUED)).exists():
        raise _refusal(
            path,
            f"it was deleted or replaced under a running daemon, which saved its state in {rescued}. "
            f"Go on from that with `haizea restore {rescued} --replace`, or delete it",
        )
    if path.exists():
        _require_writable(path)
        return True
    if _log_size(path):
        raise _refusal(
            path, f"it is missing, but its log {path.name}-wal is there; put it back, or {_RESTORE}"
        )
    return False


def _require_own_log(path: Path) -> None:
    """SQLite would delete the log of an empty file, and fold any log into a file that is not its own."""
    if beside(path, sqlite_files.OVERWRITTEN).exists():
        raise _refusal(path, f"it was overwritten under a running daemon; {_RESTORE}")
    if path.stat().st_size < HEADER_SIZE:
        raise _empty(path)
    if _log_size(path) and path.resolve() not in _held:
        with path.open("rb") as file:
            if not Header.read(file.fileno()).has_log:
                raise _refusal(path, f"the log {path.name}-wal beside it is another file's; {_RESTORE}")


def _empty(path: Path) -> InputError:
    afresh = "it and its -wal file" if _log_size(path) else "it"
    return _refusal(path, f"it is empty; {_RESTORE}, or delete {afresh} to begin a new site")


def _log_size(path: Path) -> int:
    try:
        return beside(path, sqlite_files.LOG).stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _create(path: Path) -> None:
    """It appears whole, so an empty file is never a new one."""
    with sqlite_files.draft_in(path.parent) as draft:
        with _writer(draft, COMMAND_TIMEOUT) as connection:
            _upgrade(connection)
        sqlite_files.hand_over(draft, path)
        try:
            os.link(draft, path)
        except FileExistsError:  # another command was quicker
            return
        except PermissionError:  # a file system without links
            draft.rename(path)
        sqlite_files.sync(path.parent)


def _upgrade(connection: Connection) -> None:
    # Python's sqlite3 begins no transaction for a schema change, and a kill must not leave half.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    upgrade(connection)
    connection.commit()


def _vacuum_if_due(connection: Connection) -> None:
    """What a migration has erased may still be in the unused parts of pages."""
    due = {"name": schema.VACUUM_DUE}
    try:
        if connection.execute(schema.named_values.select().filter_by(**due)).first():
            connection.exec_driver_sql("VACUUM")
            connection.execute(schema.named_values.delete().filter_by(**due))
        connection.commit()
    except DBAPIError as error:
        connection.rollback()
        log.warning("erased data stays in the state file until the next start: %s", cause_of(error))


@contextmanager
def _holding(path: Path) -> Iterator[int]:
    """The file itself is locked too, in case the lock file is deleted."""
    resolved = path.resolve()
    with path.open("rb") as file:
        sqlite_files.take_lock(file.fileno(), path)
        _held.add(resolved)
        try:
            yield file.fileno()
        finally:
            _held.discard(resolved)


@contextmanager
def _watching(path: Path, descriptor: int, connection: Connection) -> Iterator[None]:
    held = HeldFile(path, descriptor, database_of(connection))
    with suppress(sqlite3.OperationalError):  # on a full disk it can still be read
        held.stamp()
    connection.execution_options(held_file=held)
    with _connection(path, "ro", BUSY_TIMEOUT) as reader:
        reader.exec_driver_sql("PRAGMA user_version").all()
        try:
            yield
        finally:
            held.id_mark.close()
            if held.look():  # the last connection to close would fold the log into whatever is there now
                connection.close()


def _require_writable(path: Path) -> None:
    """SQLite would settle for reading. Opening it to find out would drop this process's locks on it."""
    if path.is_dir() or not os.access(path, os.R_OK | os.W_OK):
        code = errno.EISDIR if path.is_dir() else errno.EACCES
        raise OSError(code, os.strerror(code))


def _connection(path: Path, mode: str, timeout: float) -> Connection:
    url = URL.create("sqlite", database=path.absolute().as_uri(), query={"mode": mode, "uri": "true"})
    connection = create_engine(url, poolclass=NullPool, connect_args={"timeout": timeout}).connect()
    # A byte that is not UTF-8 must fail its row's checksum, and not the whole query.
    database_of(connection).text_factory = lambda raw: raw.decode("utf-8", "replace")
    return connection


@contextmanager
def _writer(path: Path, timeout: float) -> Iterator[Connection]:
    with _connection(path, "rw", timeout) as connection:
        for setting in "journal_mode=WAL", "synchronous=FULL", "secure_delete=ON":
            connection.exec_driver_sql(f"PRAGMA {setting}").close()
        connection.commit()
        yield connection


def _make_private(path: Path) -> None:
    """It holds users' data, and one restored from a backup may be open to all."""
    for file in (beside(path, suffix) for suffix in ("", sqlite_files.LOG, sqlite_files.LOG_INDEX)):
        with suppress(FileNotFoundError):
            if (mode := file.stat().st_mode) & stat.S_IRWXO:
                file.chmod(mode & stat.S_IRWXU)


def _formats(connection: Connection, path: Path) -> tuple[str, str]:
    found, newest = formats(connection, f"the state file {path}")
    if found is None:
        raise _empty(path)
    if (
        path.stat().st_size <= CHECKED_SIZE
        and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok"
    ):
        raise _refusal(path, f"it is damaged; {_RESTORE}")
    return found, newest
