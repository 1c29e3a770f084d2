"""Turns whatever the database raises into one error."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from haizea_rm.model.errors import UnavailableError
from haizea_rm.store import codec


class StoreError(UnavailableError):
    pass


@contextmanager
def failing_as(verb: str) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        raise StoreError(f"the store cannot be {verb}: {getattr(error, 'orig', error)}") from error
    except codec.DAMAGE as error:
        raise StoreError(f"the store cannot be {verb}: a record is damaged ({error!r})") from error


@contextmanager
def transaction(connection: Connection, verb: str) -> Iterator[Connection]:
    with failing_as(verb), connection.begin():
        yield connection
