"""Finds the leases that ran at some time, without decoding the others."""

from sqlalchemy import or_, select

from haizea_rm.model.lease import Lease
from haizea_rm.store import schema
from haizea_rm.store.store import Store

_leases = schema.leases
_STARTED, _ENDED = _leases.c.started, _leases.c.ended


def started_leases(store: Store, ids: range, owner: str | None, begin: int, end: int) -> list[Lease]:
    """Those with these ids that started before `end`, and had not ended by `begin`."""
    query = select(_leases.c.data).where(_leases.c.id >= ids.start, _leases.c.id < ids.stop)
    query = query.where(or_(begin < _ENDED, _ENDED.is_(None)), end > _STARTED)
    return store._select(query if owner is None else query.filter_by(owner=owner))
