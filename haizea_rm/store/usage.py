"""Finds the leases that ran at some time, without decoding the others."""

from sqlalchemy import select, union

from haizea_rm.model.lease import Lease
from haizea_rm.store import schema
from haizea_rm.store.store import Store

FEW = 5000  # ids, whose rows are quicker to look through than to look up

_leases = schema.leases
_STARTED, _ENDED = _leases.c.started, _leases.c.ended


def started_leases(store: Store, ids: range, owner: str | None, begin: int, end: int) -> list[Lease]:
    """Those with these ids that started before `end`, and had not ended by `begin`."""
    inside = _leases.c.id >= ids.start, _leases.c.id < ids.stop
    query = select(_leases.c.data).where(end > _STARTED)
    if len(ids) > FEW:  # two indexes lead past the older history
        recent = union(select(_leases.c.id).where(begin < _ENDED), select(_leases.c.id).filter_by(live=True))
        query = query.where(_leases.c.id.in_(recent))
    query = query.where(*inside, (begin < _ENDED) | _ENDED.is_(None))
    return store._select(query if owner is None else query.filter_by(owner=owner))
