"""What root does to a service's state leaves it the service's."""

import os
import pwd
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from haizea_rm.model.errors import ConflictError
from haizea_rm.store.backups import back_up, restore
from haizea_rm.store.database import sqlite_files
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.store import Store
from haizea_rm.store.tables.users import Users
from tests.store.database.test_versions import SAMPLES

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")

SERVICE = pwd.getpwnam("nobody")


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        os.chown(folder, SERVICE.pw_uid, SERVICE.pw_gid)
        yield Path(folder)


@contextmanager
def as_the_service():
    os.seteuid(SERVICE.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


def test_root_leaves_no_file_of_its_own(home, tmp_path):
    state = home / "haizea.db"
    for sample in SAMPLES:
        restore(sample, state, keep_in=home)
    with open_state(state, alone=False) as connection:
        Users(connection).add("op", admin=True)
    back_up(state, tmp_path / "backup.db")
    assert {file.stat().st_uid for file in home.rglob("*")} == {SERVICE.pw_uid}
    with open_state(state) as connection:
        store = Store(connection)
        lease = store.load()[0]
        lease.id = store.last_id + 1
        store.save([lease])
        assert {file.stat().st_uid for file in home.rglob("*")} == {SERVICE.pw_uid}


@pytest.mark.parametrize("mode", [0o644, 0o600], ids=oct)
def test_a_lock_file_that_root_once_left_is_no_obstacle(home, mode):
    restore(SAMPLES[-1], state := home / "haizea.db")
    (lock := home / "haizea.db.lock").chmod(mode)
    os.chown(lock, 0, 0)
    with as_the_service(), sqlite_files.lock(state), pytest.raises(ConflictError), sqlite_files.lock(state):
        pass
