"""Secrets that stand for a user in one place: a browser's session, or one feed. Only hashes are kept."""

import secrets
from enum import StrEnum

from sqlalchemy import Connection, bindparam, select

from haizea_rm.store.database import schema
from haizea_rm.store.database.checksums import is_sound
from haizea_rm.store.database.transactions import transaction
from haizea_rm.store.tables.users import TOKEN_BYTES, User, hash_secret

_sessions, _users = schema.sessions, schema.users
_HELD = _sessions.outerjoin(_users, _users.c.token_hash == _sessions.c.token_hash)
_HOLDER = (
    select(_sessions.c.holder, _users)
    .select_from(_HELD)
    .where(
        _sessions.c.secret_hash == bindparam("secret_hash"),
        _sessions.c.purpose == bindparam("purpose"),
        _sessions.c.expires > bindparam("now"),
    )
)


class Purpose(StrEnum):
    SESSION = "session"
    OWN_FEED = "mine"
    SITE_FEED = "site"


def new_secret() -> str:
    return secrets.token_urlsafe(TOKEN_BYTES)


class Sessions:
    """A pass dies with its holder's token. Where nobody signs in, the holder's name is empty."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def issue(self, purpose: Purpose, holder: str, now: int, expires: int) -> str:
        """Returns the secret, which cannot be had again. A feed's replaces the one before it."""
        secret = new_secret()
        row = {
            "secret_hash": hash_secret(secret),
            "purpose": purpose.value,
            "issued": now,
            "expires": expires,
        }
        with transaction(self._connection, "written") as connection:
            connection.execute(_sessions.delete().where(_sessions.c.expires <= now))
            if purpose is not Purpose.SESSION:
                connection.execute(_sessions.delete().filter_by(purpose=purpose.value, holder=holder))
            token_hash = connection.scalar(select(_users.c.token_hash).filter_by(name=holder))
            connection.execute(_sessions.insert().values(**row, holder=holder, token_hash=token_hash or ""))
        return secret

    def holder(self, purpose: Purpose, secret: str, now: int) -> User | None:
        wanted = {"secret_hash": hash_secret(secret), "purpose": purpose.value, "now": now}
        with transaction(self._connection, "read") as connection:
            row = connection.execute(_HOLDER, wanted).first()
        if row is None or (row.holder and not (row.name == row.holder and is_sound(_users, row))):
            return None
        return User(row.holder, bool(row.admin), row.host or "")

    def issued(self, purpose: Purpose, holder: str) -> int | None:
        """When their pass for a feed was made, if they have one."""
        query = select(_sessions.c.issued).select_from(_HELD).where(_sessions.c.purpose == purpose.value)
        query = query.where(_users.c.name == holder if holder else _sessions.c.holder == "")
        with transaction(self._connection, "read") as connection:
            time: int | None = connection.scalar(query)
        return time

    def revoke(self, purpose: Purpose, holder: str) -> None:
        with transaction(self._connection, "written") as connection:
            connection.execute(_sessions.delete().filter_by(purpose=purpose.value, holder=holder))

    def surrender(self, secret: str) -> None:
        with transaction(self._connection, "written") as connection:
            connection.execute(_sessions.delete().filter_by(secret_hash=hash_secret(secret)))
