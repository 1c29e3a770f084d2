"""formats/N.db is a backup of a daemon that wrote format N, and is never changed.

To add one for a new format, run `python -m tests.store.sample`.
"""

from pathlib import Path

import pytest
from alembic.runtime.migration import MigrationContext

from haizea_rm.model.hosts import HostState
from haizea_rm.store.backups import restore
from haizea_rm.store.database import schema
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.store import Search, Store
from haizea_rm.store.tables.users import User, Users
from tests.store import sample

SAMPLES = sorted((Path(__file__).parents[1] / "formats").glob("*.db"))


def test_every_format_has_its_sample(state):
    with open_state(state) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        newest = int(context.get_current_revision())
    assert {int(file.stem) for file in SAMPLES} == set(range(1, newest + 1))


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.name)
def test_every_format_is_read(state, file):
    restore(file, state)
    with open_state(state) as connection:
        store = Store(connection)
        leases = store.find(Search(finished=True), {lease.id: lease for lease in store.load()})
        assert [lease.state.label for lease in leases] == sample.STATES
        assert [change.what for change in store.history("lease", 2)] == ["booked", "cancelled"]
        assert store.find_request("ana", "first") == 1
        assert [host.state for host in store.hosts(present=True)][-2:] == [HostState.UP, HostState.DOWN]
        assert Users(connection).all() == [User("ana", True), User("ben", False), User("desk", False, "h1")]
