"""Finds the leases that ran at some time, without decoding the others."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import CompoundSelect, Connection, Select, func, select, union

from haizea_rm.model.lease import Lease
from haizea_rm.store.database.schema import leases as _leases
from haizea_rm.store.database.transactions import transaction
from haizea_rm.store.tables import rows

FEW = 5000  # ids, whose rows are quicker to look through than to look up

_STARTED, _ENDED = _leases.c.started, _leases.c.ended


class Usage:
    def __init__(self, connection: Connection, read_leases: Callable[[Select[Any]], list[Lease]]) -> None:
        """`read_leases` runs a query for `rows.LEASES`, and gives a stand-in for each damaged lease."""
        self._connection = connection
        self._read_leases = read_leases

    def first_unended(self, time: int) -> int | None:
        """The lowest id of a lease that may have run at that time or later."""
        with transaction(self._connection, "read") as connection:
            lease_id: int | None = connection.scalar(select(func.min(_unended(time).subquery().c.id)))
        return lease_id

    def last_end(self) -> int:
        """Of any lease. It is still to come if the clock has been set back past it."""
        with transaction(self._connection, "read") as connection:
            return connection.scalar(select(func.max(_ENDED))) or 0

    def started_leases(self, ids: range, owner: str | None, begin: int, end: int) -> list[Lease]:
        """Those with these ids that started before `end`, and had not ended by `begin`."""
        inside = _leases.c.id >= ids.start, _leases.c.id < ids.stop
        query = rows.LEASES.where(end > _STARTED)
        if len(ids) > FEW:  # two indexes lead past the older history
            query = query.where(_leases.c.id.in_(_unended(begin)))
        query = query.where(*inside, (begin < _ENDED) | _ENDED.is_(None))
        found = self._read_leases(query if owner is None else query.filter_by(owner=owner))
        return [lease for lease in found if lease.started is not None]  # a damaged one has lost its runs


def _unended(time: int) -> CompoundSelect[int]:
    return union(select(_leases.c.id).where(time < _ENDED), select(_leases.c.id).filter_by(live=True))
