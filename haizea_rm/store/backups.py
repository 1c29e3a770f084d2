"""Backups, and restoring them. A backup is a SQLite state, whatever it was taken from."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store import damage
from haizea_rm.store.database import schema, sqlite, sqlite_files
from haizea_rm.store.database.file_watch import copy_whole
from haizea_rm.store.database.highest_id import IdMark
from haizea_rm.store.database.opening import inspect_state, open_state
from haizea_rm.store.database.transactions import StoreError, cause_of, is_server, transaction
from haizea_rm.store.store import Store

# Of a state, but for its file.
_PARTS = (sqlite_files.LOG, sqlite_files.LOG_INDEX, sqlite_files.RESCUED, sqlite_files.OVERWRITTEN)


class Restored(NamedTuple):
    written_off: list[str]  # what the backup's damaged records were about
    replaced: Path | None  # where the state that it replaced is kept


def back_up(state: Path | DatabaseUrl, target: Path) -> list[str]:
    """Copies one moment of it, whether or not a daemon runs. The target appears whole, or not at all.

    Damaged records are copied as they are. Returns what they are about.
    """
    if os.path.lexists(target):
        raise ConflictError(f"{target} exists already: name a new file for the backup")
    with _draft(target.absolute().parent, f"the backup {target}") as draft:
        if isinstance(state, Path):
            _copy_file(state, draft)
        else:
            with inspect_state(state) as source:
                if source is None:
                    raise NotFoundError(f"the database {state} has no state in this version's format")
                _export(source, draft)
        with inspect_state(draft) as copy:
            found = damage.damaged(copy) if copy else []
        sqlite_files.put_in_place(draft, target)
    return found


@contextmanager
def inspect_upgraded(state: Path | DatabaseUrl) -> Iterator[Connection | None]:
    """Like `inspect_state`, but a file in an older format is read from an upgraded copy."""
    with ExitStack() as stack:
        connection = stack.enter_context(inspect_state(state))
        if connection is None and isinstance(state, Path) and state.exists():
            draft = stack.enter_context(_draft(None, f"a temporary copy of {state}"))
            _copy_file(state, draft)
            connection = stack.enter_context(open_state(draft))
        yield connection


def restore(source: Path, state: Path | DatabaseUrl, *, keep_in: Path | None = None) -> Restored:
    """Copies a backup, or a stopped daemon's state file, into a state. No id is given twice for it.

    A state that has leases or users is only replaced if there is a folder to `keep_in`.
    """
    with ExitStack() as stack:
        draft = stack.enter_context(_draft(None, f"a temporary copy of {source}"))
        with (
            sqlite_files.lock(source)
            if sqlite_files.beside(source, sqlite_files.LOCK).exists()
            else ExitStack()
        ):
            _copy_file(source, draft)
        backup = stack.enter_context(open_state(draft))
        written_off = damage.write_off(backup)
        if isinstance(state, Path):
            return Restored(written_off, _into_file(backup, state, keep_in))
        return Restored(written_off, _into_database(backup, state, keep_in))


def _into_file(backup: Connection, state: Path, keep_in: Path | None) -> Path | None:
    path, kept = state.resolve(), None
    with sqlite.explained(state), sqlite_files.lock(state), sqlite_files.draft_in(path.parent) as draft:
        used, highest = _look_into(state)
        _require_free(state, used and not keep_in)
        _skip_ids(backup, max(highest, IdMark(state).read(Store(backup).site_id)))
        _export(backup, draft)
        sqlite_files.hand_over(draft, state)
        parts = [part for suffix in _PARTS if (part := sqlite_files.beside(state, suffix)).exists()]
        if used and keep_in:
            kept = _new_folder(keep_in)
            # The file goes first: a start in between is then refused for what is left.
            for part in [path, *parts] if path.exists() else parts:
                part.rename(kept / part.name)
        else:
            for part in parts:
                part.unlink()
        sqlite_files.put_in_place(draft, path)
    return kept


def _look_into(state: Path) -> tuple[bool, int]:
    """Whether there may be anything to lose, and the highest id that can be read."""
    try:
        with inspect_state(state) as connection:
            if connection:
                return _is_used(connection), Store(connection).highest_id()
        if not state.exists():
            return False, 0
    except (InputError, StoreError):
        pass
    with suppress(InputError, StoreError, OSError), sqlite.read_file(state) as (connection, found, newest):
        if found == newest:
            return True, Store(connection).highest_id()
        with transaction(connection, "read"):
            return True, connection.scalar(select(func.max(schema.leases.c.id))) or 0
    return True, 0


def _into_database(backup: Connection, state: DatabaseUrl, keep_in: Path | None) -> Path | None:
    with open_state(state) as target:
        used, kept = _is_used(target), None
        _require_free(state, used and not keep_in)
        _skip_ids(backup, Store(target).highest_id())
        if used and keep_in:
            with _draft(keep_in, f"a copy of {state} in {keep_in}") as draft:
                _export(target, draft)
                sqlite_files.put_in_place(draft, kept := _new_folder(keep_in) / "haizea.db")
        _copy_tables(backup, target)
    return kept


def _is_used(connection: Connection) -> bool:
    with transaction(connection, "read"):
        tables = schema.leases, schema.users
        return any(connection.execute(select(table).limit(1)).first() for table in tables)


def _require_free(state: Path | DatabaseUrl, in_the_way: bool) -> None:
    if in_the_way:
        raise ConflictError(
            f"{state} has leases or users already, or is damaged: "
            "add --replace, which keeps a copy of what is there"
        )


def _skip_ids(backup: Connection, highest: int) -> None:
    store = Store(backup)
    store.last_id = store.highest_id()
    store.skip_ids(highest)


def _new_folder(parent: Path) -> Path:
    folder = Path(mkdtemp(prefix=time.strftime("replaced-%F-"), dir=parent))
    sqlite_files.hand_over(folder, parent)
    return folder


@contextmanager
def _draft(folder: Path | None, what: str) -> Iterator[Path]:
    try:
        with sqlite_files.draft_in(folder) as draft:
            yield draft
    except OSError as error:
        raise StoreError(f"cannot write {what}: {error.strerror}") from error
    except sqlite3.Error as error:
        raise StoreError(f"cannot write {what}: {cause_of(error)}") from error


def _copy_file(source: Path, target: Path) -> None:
    if not source.is_file():
        raise NotFoundError(f"there is no state file {source}")
    with sqlite.read_file(source) as (connection, _, _):
        copy_whole(sqlite.database_of(connection), target)


def _export(source: Connection, draft: Path) -> None:
    """Into one new file, which can be read without writing."""
    draft.unlink()
    with open_state(draft) as copy:
        _copy_tables(source, copy)
    with closing(sqlite3.connect(draft)) as finished:
        finished.execute("PRAGMA journal_mode=DELETE")


def _copy_tables(source: Connection, target: Connection) -> None:
    with transaction(source, "copied"), transaction(target, "copied"):
        for table in schema.metadata.tables.values():
            if table is schema.leader:
                continue
            target.execute(table.delete())
            rows = source.execute(select(table).execution_options(yield_per=damage.ROWS_AT_A_TIME))
            for some in rows.mappings().partitions():
                target.execute(table.insert(), list(map(dict, some)))
            if is_server(target) and (counter := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, counter.name)
                target.execute(select(func.setval(sequence, func.max(counter))))
