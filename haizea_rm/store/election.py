"""Which of the daemons on one PostgreSQL database leads. No two machines' clocks are compared.

The leader's session holds a lock, which the server frees when the session ends or falls silent.
Whoever gets the lock next writes a new term's name, ends the old leader's writing session, and only
then reads the state. A writing session is only ever opened for the term that is written there.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread
from uuid import uuid4

import psycopg
from sqlalchemy import Connection

from haizea_rm.model.errors import HaizeaError
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store.database import postgresql
from haizea_rm.store.database.postgresql import LEADING, LOCK_CLASS, WRITING, Session, new_session
from haizea_rm.store.database.transactions import cause_of
from haizea_rm.store.database.versions import upgrade

# In seconds.
BEAT = 0.25  # between two questions to the server
TRUST = 1  # for which an answer lets the leader act, and so how long its successor waits
SILENCE = 4  # after which the server ends the leader's session
PATIENCE = 2  # for the server's answer to a question
WRITER_PATIENCE = 3  # for its answer within a transaction; the whole daemon waits with it

DEPOSED = "another daemon has taken over"

_TERM = "SELECT term FROM leader"
_END_EARLIER_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks, leader
    WHERE term = %s AND locktype = 'advisory' AND classid = {LOCK_CLASS} AND objid = 2 AND objsubid = 2
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Term:
    """One daemon's time as the leader, and the fence of all that it does meanwhile.

    The election's thread reports to it, and any other may ask.
    """

    def __init__(self, url: DatabaseUrl, name: str) -> None:
        self.name = name
        self.over = False
        self.trouble = ""  # why the database cannot confirm it
        self._url = url
        self._trusted_until = self._last_report = time.monotonic()
        self._overslept = False  # since it was last confirmed
        self._outages = self._outages_seen = 0

    @contextmanager
    def open(self) -> Iterator[Connection]:
        """The state, in today's format."""
        with ExitStack() as stack:
            with postgresql.explained(self._url):
                connection = stack.enter_context(postgresql.connect(self._start_writing))
                if not postgresql.create_tables(connection, self._url):
                    connection.connection.driver_connection.patience = float("inf")  # type: ignore[union-attr]
                    upgrade(connection)
                    self._outages += 1  # so that a session with the usual patience follows
                connection.commit()
            yield connection.execution_options(fence=self)

    def obstacle(self) -> str:
        """After a pause of this process, it waits for the election's thread to find out."""
        deadline = time.monotonic() + PATIENCE
        while not (self.over or self.trouble) and (now := time.monotonic()) >= self._trusted_until:
            if now >= deadline:
                return "no answer from the database"
            time.sleep(0.005)
        return DEPOSED if self.over else self.trouble

    def refresh(self, connection: Connection) -> None:
        if self._outages_seen != self._outages:
            self._outages_seen = self._outages
            connection.invalidate()

    def may_answer(self) -> bool:
        """From memory. An outage that this daemon has watched from its start does not forbid that."""
        return not self.obstacle() or not (self.over or self._overslept or self._is_oversleeping())

    def confirmed(self, asked_at: float) -> None:
        self._trusted_until, self._last_report = asked_at + TRUST, time.monotonic()
        self.trouble, self._overslept = "", False

    def unconfirmed(self, cause: str) -> None:
        self._overslept |= self._is_oversleeping()
        self._outages += 1
        self.trouble, self._last_report = cause, time.monotonic()

    def _is_oversleeping(self) -> bool:
        return time.monotonic() - self._last_report >= SILENCE

    def _start_writing(self) -> Session:
        """An earlier session, also this term's own, may have a commit on its way: it is ended first."""
        session = new_session(self._url, WRITER_PATIENCE)
        try:
            session.execute(_END_EARLIER_WRITER, [self.name])
            session.execute(f"SELECT pg_advisory_lock({WRITING}) FROM leader WHERE term = %s", [self.name])
            if session.execute(_TERM).fetchone() != (self.name,):
                raise psycopg.OperationalError(DEPOSED)
        except BaseException:
            session.close()
            raise
        return session


class Election:
    """It has a thread, so that neither a busy daemon loses the lead nor a hung database stops the daemon."""

    def __init__(self, url: DatabaseUrl) -> None:
        """Raises a HaizeaError if the database cannot be used."""
        postgresql.prepare_database(url)
        self.term: Term | None = None  # while this daemon leads
        self.trouble = ""  # why the database does not answer
        self._url = url
        self._session: Session | None = None
        self._has_lock = False
        self._closing = Event()
        self._thread: Thread | None = None

    def start(self, on_change: Callable[[], object]) -> None:
        """On return it leads, if no other daemon does. `on_change` is called in the election's thread."""
        self._take_turn()
        self._thread = Thread(target=self._run, args=[on_change], name="election", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A standby takes over at once."""
        self._closing.set()
        if self._thread:
            self._thread.join()
        self._end_term()
        self._disconnect()

    def _run(self, on_change: Callable[[], object]) -> None:
        while not self._closing.wait(BEAT):
            before = self._standing()
            self._take_turn()
            if self._standing() != before:
                on_change()

    def _standing(self) -> tuple[object, ...]:
        return self.term, bool(self.trouble), self.term and bool(self.term.trouble)

    def _take_turn(self) -> None:
        try:
            self._ask()
            self.trouble = ""
        except (psycopg.Error, HaizeaError) as error:
            self._disconnect()
            self.trouble = cause_of(error)
            if self.term:
                self.term.unconfirmed(self.trouble)

    def _ask(self) -> None:
        if self._session is None:
            self._session = new_session(self._url, PATIENCE)
            self._session.execute(f"SET idle_session_timeout = '{SILENCE}s'")
        asked_at = time.monotonic()
        self._has_lock = self._has_lock or bool(self._value(f"SELECT pg_try_advisory_lock({LEADING})"))
        name = self._value(_TERM)
        if self.term is None:
            if self._has_lock:
                self._begin_term(self._session, is_first=not name)
        elif name != self.term.name:
            self._end_term()
        elif self._has_lock:
            self.term.confirmed(asked_at)
        else:  # held by this daemon's lost session, or by a successor who is about to write its name
            self.term.unconfirmed("the connection to the database was lost")

    def _begin_term(self, session: Session, *, is_first: bool) -> None:
        name = uuid4().hex
        session.execute("UPDATE leader SET term = %s", [name])
        if not is_first:
            time.sleep(TRUST)
        term, asked_at = Term(self._url, name), time.monotonic()
        if self._value(_TERM) == name:
            term.confirmed(asked_at)
            self.term = term

    def _end_term(self) -> None:
        if self.term:
            self.term.over, self.term = True, None

    def _value(self, query: str) -> object:
        assert self._session
        # Unprepared, it is one message: the server's limit on silence does not hold between two.
        row = self._session.execute(query, prepare=False).fetchone()
        return row and row[0]

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
        self._session, self._has_lock = None, False
