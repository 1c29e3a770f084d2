"""Small JSON values that must outlive the daemon, by name."""

import json
from typing import Any

from sqlalchemy import Connection, select

from haizea_rm.store.database.checksums import is_sound, report
from haizea_rm.store.database.schema import named_values as _values
from haizea_rm.store.database.transactions import transaction


class Values:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: str) -> Any:
        """None if it has never been set."""
        with transaction(self._connection, "read") as connection:
            row = connection.execute(select(_values).filter_by(name=name)).first()
            if row and not is_sound(_values, row):
                report(connection, f"the value {name}", "it counts as not set")
                return None
            return json.loads(row.data) if row else None

    def set(self, name: str, value: object) -> None:
        """On return it is on disk."""
        with transaction(self._connection, "written") as connection:
            put_value(connection, name, value)


def put_value(connection: Connection, name: str, value: object) -> None:
    """Inside the caller's transaction."""
    connection.execute(_values.delete().filter_by(name=name))
    connection.execute(_values.insert().values(name=name, data=json.dumps(value)))
