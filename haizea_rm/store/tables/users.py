"""Who may sign in. Of a token, only its hash is kept."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, select

from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.store.database import schema
from haizea_rm.store.database.checksums import is_sound, report
from haizea_rm.store.database.transactions import AwayError, failing_as, is_server, transaction

TOKEN_BYTES = 32
_NAME = re.compile(r"[a-z0-9_][a-z0-9._-]{0,63}")  # needs no quoting in a URL
_CHANGES = select(schema.site.c.user_changes)
_COUNT_CHANGE = schema.site.update().values(user_changes=schema.site.c.user_changes + 1)


class User(NamedTuple):
    name: str
    admin: bool
    host: str = ""  # set for an agent, which may only report for that host


class Users:
    """Names are in lower case, however they are typed. Other processes may change the users at any time."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[str, tuple[User, str]] = {}
        self._version: int | None = None

    def __contains__(self, name: str) -> bool:
        return name in self._current()

    def add(self, name: str, *, admin: bool, host: str = "", returning: bool = False) -> str:
        """Returns the user's token, which cannot be had again. Only a `returning` user inherits leases."""
        if not _NAME.fullmatch(name := fold_name(name)):
            raise InputError(
                f"{name[:70]!r} cannot be a user's name: use up to 64 letters, digits and . - _ "
                "and do not begin with . or -"
            )
        if name in self:
            raise ConflictError(f"there is a user {name} already; `haizea user renew` gives them a new token")
        if not returning and self._owns_leases(name):
            raise ConflictError(
                f"a removed user {name} still owns leases, which a new one would inherit: choose another "
                "name, or give --returning if this is the same person"
            )
        return self._put(User(name, admin, host))

    def renew(self, name: str) -> str:
        """Returns a new token. The old one stops working, with all that was signed in by it."""
        if fold_name(name) not in self:
            raise NotFoundError(f"there is no user {name!r}")
        return self._put(self._known[fold_name(name)][0])

    def remove(self, name: str) -> None:
        with transaction(self._connection, "written") as connection:
            if not connection.execute(schema.users.delete().filter_by(name=fold_name(name))).rowcount:
                raise NotFoundError(f"there is no user {name!r}")
            connection.execute(_COUNT_CHANGE)
        self._version = None

    def all(self) -> list[User]:
        return sorted(user for user, _ in self._current().values())

    def authenticate(self, name: str, token: str) -> User | None:
        """Takes as long for an unknown name as for a wrong token."""
        given = hash_secret(token)
        user, expected = self._current().get(fold_name(name), (None, "-" * len(given)))
        return user if hmac.compare_digest(given, expected) else None

    def _put(self, user: User) -> str:
        token = secrets.token_hex(TOKEN_BYTES)
        row = user._asdict() | {"host": user.host or None, "token_hash": hash_secret(token)}
        with transaction(self._connection, "written") as connection:
            connection.execute(schema.users.delete().filter_by(name=user.name))
            connection.execute(schema.users.insert().values(row))
            connection.execute(_COUNT_CHANGE)
        self._version = None
        return token

    def _owns_leases(self, name: str) -> bool:
        with transaction(self._connection, "read") as connection:
            return connection.scalar(select(schema.leases.c.id).filter_by(owner=name).limit(1)) is not None

    def _current(self) -> dict[str, tuple[User, str]]:
        try:
            if (version := self._stored_version()) != self._version:
                with transaction(self._connection, "read") as connection:
                    self._known = {user.name: (user, hashed) for user, hashed in _read(connection)}
                self._version = version
        except AwayError:
            if self._version is None:
                raise
        return self._known

    def _stored_version(self) -> int:
        """Differs after another process has changed the users."""
        if is_server(self._connection):
            with transaction(self._connection, "read") as connection:
                return int(connection.execute(_CHANGES).scalar_one())
        # Every call asks, so this bypasses SQLAlchemy.
        with failing_as("read", self._connection):
            cursor = self._connection.connection.cursor()
            cursor.execute("PRAGMA data_version")
            [(version,)] = cursor.fetchall()
        return int(version)


def _read(connection: Connection) -> Iterator[tuple[User, str]]:
    for row in connection.execute(select(schema.users)):
        if is_sound(schema.users, row):
            yield User(row.name, row.admin, row.host or ""), row.token_hash
        else:
            report(connection, f"user {row.name}", "they cannot sign in until they are added again")


def fold_name(name: str) -> str:
    return name.strip().lower()


def hash_secret(token: str) -> str:
    """A token is too random to guess, so a slow or salted hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()
