"""Opens a PostgreSQL database, with connections that give up on a silent server."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.database import DatabaseUrl
from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.store.formats import formats, upgrade
from haizea_rm.store.transactions import AwayError, cause_of

OLDEST_SERVER = 14  # which brought idle_session_timeout
COMMAND_TIMEOUT = 60  # seconds of silence from the server that a command bears

# Advisory locks. They are numbered by the table, so sites in different schemas do not meet.
LOCK_CLASS = "'leader'::regclass::oid"
LEADING, WRITING = (f"{LOCK_CLASS}::int, {number}" for number in (1, 2))
_CREATING = int.from_bytes(b"haizea")

_SETTINGS = """
    SELECT set_config('lock_timeout', %s, false), set_config('idle_session_timeout', '0', false),
        (SELECT set_config('synchronous_commit', 'on', false)
            WHERE current_setting('synchronous_commit') = 'off')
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


def new_session(url: DatabaseUrl, patience: float) -> Session:
    """In autocommit mode."""
    try:
        given = conninfo_to_dict(url.with_secrets)
    except (psycopg.Error, UnicodeError):  # libpq's message would quote the password
        raise InputError(
            f"state: {url} is not a URL that PostgreSQL accepts: check its parameters and each % in it"
        ) from None
    defaults = {"application_name": "haizea", "connect_timeout": int(patience)}
    options: dict[str, Any] = defaults | given | {"client_encoding": "utf8"}
    session = Session.connect(autocommit=True, **options)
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
            connection = stack.enter_context(_command_connection(url))
            connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            found, newest = formats(connection, f"the database {url}")
            connection.rollback()
        yield connection if found == newest else None


def prepare_database(url: DatabaseUrl) -> None:
    """Enough to stand by on it. An older format is left to whichever daemon comes to lead."""
    with explained(url), _command_connection(url) as connection:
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


def _command_connection(url: DatabaseUrl) -> Connection:
    return connect(partial(new_session, url, COMMAND_TIMEOUT))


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
