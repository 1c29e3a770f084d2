"""Finds the leases that ran at some time, without decoding the others."""

from sqlalchemy import CompoundSelect, func, select, union

from haizea_rm.model.lease import Lease
from haizea_rm.store.database import schema
from haizea_rm.store.database.transactions import transaction
from haizea_rm.store.store import Store
from haizea_rm.store.tables import rows

FEW = 5000  # ids, whose rows are quicker to look through than to look up

_leases = schema.leases
_STARTED, _ENDED = _leases.c.started, _leases.c.ended


def first_unended(store: Store, time: int) -> int:
    """No lease with a lower id ran at that time or later."""
    with transaction(store._connection, "read") as connection:
        return connection.scalar(select(func.min(_unended(time).subquery().c.id))) or store.last_id + 1


def started_leases(store: Store, ids: range, owner: str | None, begin: int, end: int) -> list[Lease]:
    """Those with these ids that started before `end`, and had not ended by `begin`."""
    inside = _leases.c.id >= ids.start, _leases.c.id < ids.stop
    query = rows.LEASES.where(end > _STARTED)
    if len(ids) > FEW:  # two indexes lead past the older history
        query = query.where(_leases.c.id.in_(_unended(begin)))
    query = query.where(*inside, (begin < _ENDED) | _ENDED.is_(None))
    found = store._select(query if owner is None else query.filter_by(owner=owner))
    return [lease for lease in found if lease.started is not None]  # a damaged one has lost its runs


def _unended(time: int) -> CompoundSelect[int]:
    return union(select(_leases.c.id).where(time < _ENDED), select(_leases.c.id).filter_by(live=True))
