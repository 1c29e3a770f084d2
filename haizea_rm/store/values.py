"""Small JSON values that must outlive the daemon, by name."""

import json
from typing import Any

from sqlalchemy import Connection, select

from haizea_rm.store.schema import named_values as _values
from haizea_rm.store.transactions import transaction


class Values:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: str) -> Any:
        """None if it has never been set."""
        with transaction(self._connection, "read") as connection:
            text = connection.scalar(select(_values.c.data).filter_by(name=name))
            return None if text is None else json.loads(text)

    def set(self, name: str, value: object) -> None:
        """On return it is on disk."""
        with transaction(self._connection, "written") as connection:
            put_value(connection, name, value)


def put_value(connection: Connection, name: str, value: object) -> None:
    """Inside the caller's transaction."""
    connection.execute(_values.delete().filter_by(name=name))
    connection.execute(_values.insert().values(name=name, data=json.dumps(value)))
