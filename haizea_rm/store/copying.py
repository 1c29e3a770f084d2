"""Backups, and restoring them. A backup is a SQLite state, whatever it was taken from."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, func, select

from haizea_rm.model.database import DatabaseUrl
from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.store import schema, sqlite
from haizea_rm.store.opening import inspect_state, open_state
from haizea_rm.store.transactions import StoreError, cause_of, is_server, transaction

ROWS_AT_A_TIME = 5000


def back_up(state: Path | DatabaseUrl, target: Path) -> None:
    """Copies one moment of it, whether or not a daemon runs. The target appears whole, or not at all."""
    if os.path.lexists(target):
        raise ConflictError(f"{target} exists already: name a new file for the backup")
    with _draft(target.absolute().parent, f"the backup {target}") as draft:
        if isinstance(state, Path):
            _copy_file(state, draft)
        else:
            with inspect_state(state) as source:
                if source is None:
                    raise NotFoundError(f"the database {state} has no state in this version's format")
                with open_state(draft) as copy:
                    _copy_tables(source, copy)
        with closing(sqlite3.connect(draft)) as finished:
            finished.execute("PRAGMA journal_mode=DELETE")  # one file, which can be read without writing
        draft.rename(target)
        folder = os.open(target.absolute().parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def restore(source: Path, state: Path | DatabaseUrl) -> None:
    """Copies a backup, or a stopped daemon's state file, into a state that has no leases and no users."""
    with ExitStack() as stack:
        if Path(f"{source.resolve()}.lock").exists():
            stack.enter_context(sqlite.lock(source))
        draft = stack.enter_context(_draft(None, f"a temporary copy of {source}"))
        _copy_file(source, draft)
        upgraded = stack.enter_context(open_state(draft))
        target = stack.enter_context(open_state(state))
        with transaction(target, "read"):
            used = any(
                target.execute(select(each).limit(1)).first() for each in (schema.leases, schema.users)
            )
        if used:
            advice = "move it aside" if isinstance(state, Path) else "give `state` an empty database"
            raise ConflictError(f"{state} has leases or users already: {advice} first")
        _copy_tables(upgraded, target)


@contextmanager
def _draft(folder: Path | None, what: str) -> Iterator[Path]:
    try:
        with TemporaryDirectory(prefix=".haizea-", dir=folder) as scratch:
            draft = Path(scratch, "state.db")
            draft.touch(0o600)
            yield draft
    except OSError as error:
        raise StoreError(f"cannot write {what}: {error.strerror}") from error
    except sqlite3.Error as error:
        raise StoreError(f"cannot write {what}: {cause_of(error)}") from error


def _copy_file(source: Path, target: Path) -> None:
    if not source.is_file():
        raise NotFoundError(f"there is no state file {source}")
    with sqlite.read_file(source) as (connection, found, _), closing(sqlite3.connect(target)) as copy:
        if found is None:
            raise InputError(f"cannot use the state file {source}: it is empty")
        original = connection.connection.driver_connection
        assert original
        original.backup(copy)  # in one step, which holds up no writer


def _copy_tables(source: Connection, target: Connection) -> None:
    with transaction(source, "copied"), transaction(target, "copied"):
        for table in schema.metadata.tables.values():
            if table is schema.leader:
                continue
            target.execute(table.delete())
            rows = source.execute(select(table).execution_options(yield_per=ROWS_AT_A_TIME))
            for some in rows.mappings().partitions():
                target.execute(table.insert(), list(map(dict, some)))
            if is_server(target) and (counter := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, counter.name)
                target.execute(select(func.setval(sequence, func.max(counter))))
