"""Reads and writes leases and hosts. Every method is one transaction, and raises StoreError if it fails."""

import json
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from heapq import merge
from itertools import islice
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Select, bindparam, column, func, select, table

from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import State
from haizea_rm.store import codec, schema
from haizea_rm.store.letters import Letter, Letters
from haizea_rm.store.passes import Passes
from haizea_rm.store.periods import Periods
from haizea_rm.store.transactions import AwayError, fence_of, is_server, transaction
from haizea_rm.store.transactions import StoreError as StoreError
from haizea_rm.store.values import Values

SKIPPED_IDS = "skipped_ids"  # the named value up to which no id may be given

_leases, _hosts, _changes = schema.leases, schema.hosts, schema.changes
_format = table(schema.VERSION_TABLE, column("version_num"))

# Built once: making a statement costs more than running it.
_INSERT_LEASE = _leases.insert()
_UPDATE_LEASE = (
    _leases.update().where(_leases.c.id == bindparam("key")).values(revision=_leases.c.revision + 1)
)
_GET_LEASE = select(_leases.c.data).where(_leases.c.id == bindparam("key"))
_GET_FIRST_CHANGE = select(_leases.c.first_change).where(_leases.c.id == bindparam("key"))
_FIND_REQUEST = select(_leases.c.id).where(
    _leases.c.owner == bindparam("owner"), _leases.c.request_id == bindparam("request_id")
)
_INSERT_LETTER = schema.letters.insert()
_INSERT_CHANGE = _changes.insert()
_GET_CHANGES = (
    select(*_changes.c["kind", "subject", "time", "who", "what"])
    .filter_by(kind=bindparam("kind"), subject=bindparam("subject"))
    .order_by(_changes.c.id)
)


class Change(NamedTuple):
    """Something that a person did."""

    kind: Literal["lease", "host"]
    subject: int  # its id
    time: int
    who: str
    what: str


class Search(NamedTuple):
    state: State | None = None
    type: LeaseType | None = None
    owner: str | None = None
    finished: bool = False  # include history
    after_id: int = 0
    limit: int | None = None

    def matches(self, lease: Lease) -> bool:
        return (
            (self.owner is None or lease.request.owner == self.owner)
            and (self.state is None or lease.state is self.state)
            and (self.type is None or lease.request.type is self.type)
            and (self.finished or not lease.finished)
        )


class Store:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.letters = Letters(connection)
        self.passes = Passes(connection)
        self.periods = Periods(connection)
        self.values = Values(connection)
        self.last_id = 0  # the highest lease id that was given or skipped, known from `load` on
        self._last_row = 0  # the highest that has a row
        self.fence = fence_of(connection)
        self._change: Change | None = None
        self._also: Callable[[Connection], None] | None = None
        # A server may go away with the commit that has put the daemon's memory ahead of it.
        self._committed: dict[int, str] | None = {} if is_server(connection) else None  # the live leases

    @cached_property
    def site_id(self) -> str:
        """A UUID's hex digits, made with the store."""
        with transaction(self._connection, "read") as connection:
            return str(connection.execute(select(schema.site.c.id)).scalar_one())

    def load(self) -> list[Lease]:
        """The live leases, by id."""
        skipped = self.values.get(SKIPPED_IDS) or 0
        with transaction(self._connection, "read") as connection:
            self._last_row = connection.scalar(select(func.max(_leases.c.id))) or 0
            self.last_id = max(self._last_row, skipped)
            rows = connection.execute(select(_leases.c.id, _leases.c.data).filter_by(live=True))
            texts = dict(sorted((row.id, row.data) for row in rows))
            leases = list(map(codec.decode_lease, texts.values()))
        if self._committed is not None:
            self._committed = texts
        self.periods.recount(leases)
        return leases

    def recall(self) -> list[Lease]:
        """After an AwayError: what `load` would have given after the last commit that was confirmed."""
        assert self._committed is not None
        return list(map(codec.decode_lease, self._committed.values()))

    def get(self, lease_id: int) -> Lease | None:
        if not 0 < lease_id <= self.last_id:
            return None
        return next(iter(self._select(_GET_LEASE, key=lease_id)), None)

    def find(self, search: Search, live: Mapping[int, Lease]) -> list[Lease]:
        """By id. `live` are all the live leases, as the caller holds them: no index searches those."""
        ids = sorted(live)
        held = filter(search.matches, map(live.__getitem__, ids[bisect_right(ids, search.after_id) :]))
        if not search.finished:
            return list(islice(held, search.limit))
        query = select(_leases.c.data).where(_leases.c.id > min(search.after_id, self.last_id))
        query = query.order_by(_leases.c.id).limit(search.limit)
        state = None if search.state is None else search.state.value
        given = {"state": state, "type": search.type, "owner": search.owner}
        if not (wanted := {name: value for name, value in given.items() if value is not None}):
            return self._select(query)
        history = self._select(query.filter_by(live=False, **wanted))
        return list(islice(merge(held, history, key=lambda lease: lease.id), search.limit))

    def find_request(self, owner: str, request_id: str) -> int | None:
        with transaction(self._connection, "read") as connection:
            lease_id: int | None = connection.scalar(
                _FIND_REQUEST, {"owner": owner, "request_id": request_id}
            )
        return lease_id

    def hosts(self, *, present: bool) -> list[Host]:
        """The hosts of the site, or those that have left it, by id."""
        query = (
            select(_hosts.c.id, _hosts.c.name, _hosts.c.data).filter_by(present=present).order_by(_hosts.c.id)
        )
        with transaction(self._connection, "read") as connection:
            return [codec.decode_host(*row) for row in connection.execute(query)]

    def history(self, kind: Literal["lease", "host"], subject: int) -> list[Change]:
        """Empty while a server is away, so that what it is about can still be shown."""
        try:
            with transaction(self._connection, "read") as connection:
                first = connection.scalar(_GET_FIRST_CHANGE, {"key": subject}) if kind == "lease" else None
                later = connection.execute(_GET_CHANGES, {"kind": kind, "subject": subject})
                rows = [(kind, subject, *json.loads(first))] if first else []
                return [Change(*row) for row in (*rows, *later)]
        except AwayError:
            return []

    @contextmanager
    def recording(self, change: Change) -> Iterator[None]:
        """The first `save` inside commits the record too. Where nothing is saved, nothing was changed."""
        self._change = change
        try:
            yield
        finally:
            self._change = None

    @contextmanager
    def also_writing(self, write: Callable[[Connection], None]) -> Iterator[None]:
        """A `save` inside does this too, in its transaction."""
        self._also = write
        try:
            yield
        finally:
            self._also = None

    def save(
        self, leases: Collection[Lease], hosts: Iterable[Host] | None = None, letters: Collection[Letter] = ()
    ) -> None:
        """On return all of it is on disk. `hosts`, if given, are all that the site has now."""
        change, texts = self._change, {lease.id: codec.encode_lease(lease) for lease in leases}
        new = [_new_row(lease, texts[lease.id]) for lease in leases if lease.id > self._last_row]
        old = [
            {"key": each.id, **_changing(each, texts[each.id])}
            for each in leases
            if each.id <= self._last_row
        ]
        for row in new:
            if change and change[:2] == ("lease", row["id"]):
                row["first_change"], change = json.dumps(change[2:]), None
        with transaction(self._connection, "written") as connection:
            if new:
                connection.execute(_INSERT_LEASE, new)
            if old:
                connection.execute(_UPDATE_LEASE, old)
            if hosts is not None:
                _replace_hosts(connection, hosts)
            if letters:
                connection.execute(_INSERT_LETTER, [letter._asdict() for letter in letters])
            if change:
                connection.execute(_INSERT_CHANGE, change._asdict())
            if self._also:
                self._also(connection)
        self._change = None
        self._last_row = max([self._last_row, *texts])
        self.last_id = max(self.last_id, self._last_row)
        self.periods.note(leases)
        if self._committed is not None:
            self._committed.update(texts)
            for lease in leases:
                if not lease.live:
                    del self._committed[lease.id]

    def skip_ids(self, highest: int) -> None:
        """From now on `last_id` is at least this, also after a restart."""
        if highest > self.last_id:
            self.values.set(SKIPPED_IDS, highest)
            self.last_id = highest

    def probe(self) -> None:
        """A write that changes nothing, to learn whether writing works."""
        with transaction(self._connection, "written") as connection:
            # SQLite skips an update that leaves a row as it was.
            version = connection.scalar(select(_format.c.version_num))
            connection.execute(_format.delete())
            connection.execute(_format.insert().values(version_num=version))

    def _select(self, query: Select[Any], **values: object) -> list[Lease]:
        with transaction(self._connection, "read") as connection:
            return [codec.decode_lease(text) for text in connection.scalars(query, values)]


def _changing(lease: Lease, text: str) -> dict[str, object]:
    times = {"started": lease.started, "ended": lease.ended}
    return {"live": lease.live, "state": lease.state.value, **times, "data": text}


def _new_row(lease: Lease, text: str) -> dict[str, object]:
    request = lease.request
    fixed = {"type": request.type.value, "owner": request.owner, "request_id": request.request_id or None}
    return {"id": lease.id, "revision": 0, "first_change": None, **fixed, **_changing(lease, text)}


def _replace_hosts(connection: Connection, hosts: Iterable[Host]) -> None:
    rows = [
        {"id": host.id, "name": host.name, "present": True, "data": codec.encode_host(host)} for host in hosts
    ]
    connection.execute(_hosts.update().values(present=False))
    if rows:
        connection.execute(_hosts.delete().where(_hosts.c.id == bindparam("id")), rows)
        connection.execute(_hosts.insert(), rows)
