"""Opens a PostgreSQL database, with connections that give up on a silent server."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store.database.transactions import AwayError, cause_of, transaction
from haizea_rm.store.database.versions import formats, upgrade

OLDEST_SERVER = 14  # which brought idle_session_timeout
COMMAND_TIMEOUT = 60  # seconds of silence from the server that a command bears

# Advisory locks. They are numbered by the table, so sites in different schemas do not meet.
LOCK_CLASS = "'leader'::regclass::oid"
LEADING, WRITING = (f"{LOCK_CLASS}::int, {number}" for number in (1, 2))
_CREATING = int.from_bytes(b"haizea")

_ASKED = "SELECT current_setting('haizea.asked', true)"
_SETTINGS = """
    SELECT set_config('lock_timeout', %s, false), set_config('idle_session_timeout', '0', false),
        (SELECT set_config('synchronous_commit', 'on', false)
            WHERE current_setting('synchronous_commit') IN ('off', 'local'))
"""


class Session(psycopg.Connection[Any]):
    """libpq waits for ever on a server that is frozen, since its kernel still acknowledges each packet."""

    patience: float = COMMAND_TIMEOUT

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._impatient(gen), *arguments, **options)

    def _impatient(self, exchange: Any) -> Any:
        """psycopg resumes an exchange when its socket is ready and, with nothing, ten times a second."""
        try:
            awaited, heard = next(exchange), time.monotonic()
            while True:
                if ready := (yield awaited):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.patience:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer from the database in {self.patience:g} s")
                awaited = exchange.send(ready)
        except StopIteration as end:
            return end.value


class _LenientText(Loader):
    """A byte that is not UTF-8 must fail its row's checksum, and not the whole query."""

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8", "replace")


def new_session(url: DatabaseUrl, patience: float, *, writing: bool = True) -> Session:
    """In autocommit mode. Of the URL's servers, one for `writing` takes only a primary, whatever it asks."""
    try:
        given = conninfo_to_dict(url.with_secrets)
    except (psycopg.Error, UnicodeError):  # libpq's message would quote the password
        raise InputError(
            f"state: {url} is not a URL that PostgreSQL accepts: check its parameters and each % in it"
        ) from None
    defaults = {"application_name": "haizea", "connect_timeout": int(patience)}
    options: dict[str, Any] = defaults | given | {"client_encoding": "utf8"}
    if writing:
        options["target_session_attrs"] = "read-write"
    elif _names_several(given):
        options.setdefault("target_session_attrs", "read-write")  # a replica may be behind
    session = Session.connect(autocommit=True, **options)
    session.adapters.register_loader("text", _LenientText)
    session.patience = patience
    try:
        if session.info.server_version < OLDEST_SERVER * 10_000:
            raise InputError(f"cannot use the database {url}: it needs PostgreSQL {OLDEST_SERVER} or later")
        session.execute(_SETTINGS, [f"{patience / 4:g}s"])
    except BaseException:
        session.close()
        raise
    return session


def connect(start_session: Callable[[], Session]) -> Connection:
    """After it has lost a session, its next transaction starts another."""

    def transactional() -> Session:
        session = start_session()
        session.autocommit = False
        return session

    return create_engine("postgresql+psycopg://", creator=transactional, poolclass=NullPool).connect()


@contextmanager
def open_database(url: DatabaseUrl, *, alone: bool) -> Iterator[Connection]:
    with ExitStack() as stack:
        with explained(url):
            connection = stack.enter_context(_command_connection(url))
            current = create_tables(connection, url)
            if alone or not current:  # never upgrade it under an older daemon
                _keep_daemons_out(connection, url)
            if not current:
                upgrade(connection)
            connection.commit()
        yield connection


@contextmanager
def inspect_database(url: DatabaseUrl) -> Iterator[Connection | None]:
    """Each transaction sees one moment."""
    with ExitStack() as stack:
        with explained(url):
            connection = stack.enter_context(_command_connection(url, writing=False))
            connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            found, newest = formats(connection, f"the database {url}")
            connection.rollback()
        yield connection if found == newest else None


def prepare_database(url: DatabaseUrl) -> None:
    """Enough to stand by on it. An older format is left to whichever daemon comes to lead."""
    with explained(url), _command_connection(url) as connection:
        _require_own_sessions(connection, url)
        create_tables(connection, url)
        connection.commit()


def create_tables(connection: Connection, url: DatabaseUrl) -> bool:
    """If there are none. Returns whether they are in today's format."""
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CREATING})")
    found, newest = formats(connection, f"the database {url}")
    if found is None:
        upgrade(connection)
    return found in (None, newest)


@contextmanager
def explained(url: DatabaseUrl) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        kind = AwayError if isinstance(error.orig, psycopg.OperationalError) else InputError
        raise kind(f"cannot use the database {url}: {cause_of(error)}") from None


def may_lose_commits(connection: Connection, url: DatabaseUrl) -> bool:
    """Whether the URL names replicas for which the primary does not wait."""
    with transaction(connection, "read"):
        awaited = connection.exec_driver_sql("SHOW synchronous_standby_names").scalar()
    return _names_several(conninfo_to_dict(url.with_secrets)) and not awaited


def _names_several(parameters: Mapping[str, object]) -> bool:
    return any("," in str(parameters.get(name)) for name in ("host", "hostaddr"))


def _command_connection(url: DatabaseUrl, *, writing: bool = True) -> Connection:
    return connect(partial(new_session, url, COMMAND_TIMEOUT, writing=writing))


def _require_own_sessions(connection: Connection, url: DatabaseUrl) -> None:
    """Through a pooler that shares sessions, two daemons could both hold the leader's lock."""
    connection.exec_driver_sql("SELECT set_config('haizea.asked', 'yes', false)")
    connection.commit()
    with _command_connection(url) as other:
        # Its open transaction keeps the session that a pooler has lent it.
        seen = [each.exec_driver_sql(_ASKED).scalar() == "yes" for each in (other, connection)]
    if seen != [False, True]:
        raise InputError(
            f"cannot use the database {url}: a pooler shares its sessions between clients; "
            "give the server's own address"
        )


def _keep_daemons_out(connection: Connection, url: DatabaseUrl) -> None:
    connection.exec_driver_sql("SET LOCAL lock_timeout = '500ms'")  # for a session that is just ending
    try:
        connection.exec_driver_sql(f"SELECT pg_advisory_lock({LEADING})")
    except DBAPIError as error:
        if isinstance(error.orig, psycopg.errors.LockNotAvailable):
            raise ConflictError(
                f"the database {url} is in use: another daemon is already running on it"
            ) from None
        raise
