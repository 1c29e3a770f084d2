"""What the daemon last knew of the time, so that the next can tell a clock step from time gone by."""

from typing import NamedTuple

from sqlalchemy import Connection

from haizea_rm.store.database import schema
from haizea_rm.store.store import Store
from haizea_rm.store.tables.values import put_value

_NAME = "clock"


class Reading(NamedTuple):
    time: float  # the daemon's
    boot_id: str  # of its machine
    uptime: float  # its machine's, at that time
    step: float = 0  # how far the system clock was ahead, by a step that had not been followed
    step_age: float = 0  # for how long it had been
    lower_bound: bool = False  # the daemon had started during that step, and could not tell how late it was


def last_reading(store: Store) -> Reading | None:
    value = store.values.get(_NAME)
    return Reading(**value) if value else None


def save_reading(store: Store, reading: Reading) -> None:
    store.values.set(_NAME, reading._asdict())


def write_step(seconds: int, after: Reading, connection: Connection) -> None:
    """In the transaction that saves the leases. Notices that wait keep their age."""
    put_value(connection, _NAME, after._asdict())
    connection.execute(schema.pending_notices.update().values(time=schema.pending_notices.c.time + seconds))
