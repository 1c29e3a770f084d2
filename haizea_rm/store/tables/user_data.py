"""Unfinished leases' `user_data`. It often holds passwords, so it is kept where it can be erased whole."""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select

from haizea_rm.model.lease import Lease
from haizea_rm.store.database.checksums import is_sound
from haizea_rm.store.database.schema import user_data as _table

# SQLite zeroes a row's overflow pages when it is deleted. The part before them, which is less than
# a page, moves between pages as rows come and go, and may leave copies.
PADDING = " " * 4096

_DELETE = _table.delete().where(_table.c.lease == bindparam("key"))
_INSERT = _table.insert()


def read_all(connection: Connection) -> dict[int, str | None]:
    """By lease id; None where it is damaged."""
    rows = connection.execute(select(_table))
    return {row.lease: row.data[len(PADDING) :] if is_sound(_table, row) else None for row in rows}


def changes(leases: Iterable[Lease], stored: dict[int, str | None]) -> dict[int, str]:
    return {
        lease.id: wanted
        for lease in leases
        if (wanted := "" if lease.finished else lease.request.user_data) != stored.get(lease.id, "")
    }


def write(connection: Connection, texts: dict[int, str]) -> None:
    """An empty text erases."""
    connection.execute(_DELETE, [{"key": lease_id} for lease_id in texts])
    if rows := [{"lease": lease_id, "data": PADDING + text} for lease_id, text in texts.items() if text]:
        connection.execute(_INSERT, rows)
