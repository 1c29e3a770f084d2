"""Opens a state of either kind: only if it is ours and sound, and in today's format."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import Connection

from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store.database.sqlite import inspect_file, open_file


def open_state(state: Path | DatabaseUrl, *, alone: bool = True) -> AbstractContextManager[Connection]:
    """Opened `alone`, it keeps daemons out. Commands open it whether or not a daemon has."""
    if isinstance(state, Path):
        return open_file(state, alone=alone)
    require_psycopg()
    from haizea_rm.store.database.postgresql import open_database

    return open_database(state, alone=alone)


def inspect_state(state: Path | DatabaseUrl) -> AbstractContextManager[Connection | None]:
    """Fails where `open_state` would, but changes nothing. None if it is yet to be made or upgraded."""
    if isinstance(state, Path):
        return inspect_file(state)
    require_psycopg()
    from haizea_rm.store.database.postgresql import inspect_database

    return inspect_database(state)


def require_psycopg() -> None:
    if not find_spec("psycopg"):
        raise InputError("state: PostgreSQL needs the extra `postgresql`: pip install '.[postgresql]'")
