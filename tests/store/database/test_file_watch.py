"""A state file that is cut, deleted or replaced, while no daemon runs and while one does."""

import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from xmlrpc.client import Fault

import pytest

from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.model.lease import Lease
from haizea_rm.store.backups import back_up, restore
from haizea_rm.store.database.opening import inspect_state, open_state
from haizea_rm.store.store import Store, StoreError
from haizea_rm.store.tables.users import Users
from tests.support.commands import shell
from tests.support.daemon import wait_until
from tests.support.leases import PLAIN

LATER = {"start": "+2h", "duration": "1h"}


def book(store):
    store.save([Lease(store.last_id + 1, PLAIN, 0)])


def log_of(path):
    return Path(f"{path}-wal")


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".lock"}


def ids_in(state):
    with open_state(state) as connection:
        return [lease.id for lease in Store(connection).load()]


@pytest.fixture
def backup(tmp_path_factory):
    """Of another site, with one lease."""
    folder = tmp_path_factory.mktemp("other")
    with open_state(folder / "other.db") as connection:
        book(Store(connection))
    back_up(folder / "other.db", folder / "backup.db")
    return folder / "backup.db"


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path, _: path.write_bytes(b""), "is empty"),
        (lambda path, _: path.write_bytes(b"S"), "is empty"),
        (lambda path, _: (path.write_bytes(b""), log_of(path).unlink()), "is empty"),
        (lambda path, _: path.unlink(), "is missing, but its log"),
        (lambda path, backup: shutil.copy(backup, path), "another file's"),
    ],
    ids=["cut", "cut to a byte", "cut with no log", "deleted", "a backup copied over it"],
)
def test_what_is_left_of_a_state_is_refused_and_untouched(tmp_path, backup, harm, message):
    (folder := tmp_path / "killed").mkdir()
    path = folder / "haizea.db"
    with open_state(live := tmp_path / "live.db") as connection:
        book(Store(connection))
        for suffix in "", "-wal":
            shutil.copy(f"{live}{suffix}", f"{path}{suffix}")
    harm(path, backup)
    before = files_in(folder)
    for opening in open_state(path), open_state(path, alone=False), inspect_state(path):
        with pytest.raises(InputError, match=message), opening:
            pass
    with pytest.raises(ConflictError, match="--replace"):
        restore(backup, path)
    assert files_in(folder) == before
    kept = restore(backup, path, keep_in=folder).replaced
    assert (files_in(kept), ids_in(path)) == (before, [1])


def test_a_daemon_does_not_start_on_a_file_cut_to_nothing(start_daemon):
    daemon = start_daemon()
    daemon.rpc.create_lease(LATER)
    daemon.kill()
    (daemon.folder / "haizea.db").write_bytes(b"")
    daemon.configure()
    before = files_in(daemon.folder)
    for command in "serve", "check", "backup copy.db":
        result = shell(f"haizea {command} --config haizea.yaml", folder=daemon.folder)
        assert (result.returncode, "it is empty" in result.stdout + result.stderr) == (2, True)
    assert files_in(daemon.folder) == before


@pytest.mark.parametrize(
    "harm",
    [
        lambda path, _: path.unlink(),
        lambda path, _: log_of(path).unlink(),
        lambda path, _: [file.unlink() for file in path.parent.iterdir()],
        lambda path, backup: backup.rename(path),
    ],
    ids=["deleted", "log deleted", "all deleted", "replaced"],
)
def test_a_file_taken_away_takes_no_commit_and_is_rescued(state, backup, harm):
    with open_state(state) as connection:
        book(store := Store(connection))
        book(store)
        harm(state, backup)
        with pytest.raises(StoreError, match=r"cannot be written.*(deleted|replaced)"):
            book(store)
        assert len(store.load()) == 2
    with pytest.raises(InputError, match="saved its state in"), open_state(state):
        pass
    restore(Path(f"{state}.rescued"), state, keep_in=state.parent)
    assert ids_in(state) == [1, 2]


def with_sqlite(source, target):
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


@pytest.mark.parametrize(
    "harm",
    [
        lambda path, old: shutil.copy(old / "backup.db", path),
        lambda path, old: shutil.copy(old / "copy.db", path),
        lambda path, _: path.write_bytes(b""),
        lambda path, _: path.write_bytes(path.read_bytes()[:8192]),
        lambda path, _: log_of(path).write_bytes(b""),
    ],
    ids=["by a backup", "by an earlier copy", "cut to nothing", "cut", "log cut"],
)
def test_a_file_overwritten_in_place_is_neither_written_nor_read(state, tmp_path_factory, harm):
    old = tmp_path_factory.mktemp("old")
    with open_state(state) as connection:
        book(store := Store(connection))
        shutil.copy(state, old / "copy.db")
        store.file.empty_log()
        book(store)
        back_up(state, old / "backup.db")
        book(store)
        harm(state, old)
        before = state.read_bytes()
        for use in (lambda: book(store), store.load):
            with pytest.raises(StoreError, match="has been overwritten"):
                use()
    assert state.read_bytes() == before
    with pytest.raises(InputError, match="overwritten under a running daemon"), open_state(state):
        pass
    restore(old / "backup.db", state, keep_in=state.parent)
    with open_state(state) as connection:
        store = Store(connection)
        assert (len(store.load()), store.last_id) == (2, 3)


def test_a_restore_by_sqlites_own_means_is_noticed(state, backup):
    with open_state(state) as connection:
        book(store := Store(connection))
        with_sqlite(backup, state)
        assert "has been overwritten" in store.file.look()


def test_a_commit_during_which_the_file_goes_is_rescued(state):
    with open_state(state) as connection:
        store = Store(connection)
        with store.also_writing(lambda _: state.unlink()):
            book(store)
    assert ids_in(Path(f"{state}.rescued")) == [1]


@pytest.mark.parametrize("statement", ["VACUUM", "PRAGMA wal_checkpoint", "PRAGMA wal_checkpoint(TRUNCATE)"])
def test_other_programs_may_use_the_file(state, statement):
    with open_state(state) as connection:
        store = Store(connection)
        for name in "abc":
            book(store)
            with closing(sqlite3.connect(state)) as other:
                other.execute(statement)
            with open_state(state, alone=False) as other:
                Users(other).add(name, admin=False)
            state.touch()
            assert store.file.look() == ""


def test_checkpoints_are_no_alarm(state):
    with open_state(state) as connection:
        connection.exec_driver_sql("PRAGMA wal_autocheckpoint=5").close()
        connection.commit()
        store = Store(connection)
        for _ in range(50):
            book(store)
        assert store.file.look() == ""


def test_a_deleted_lock_file_lets_no_second_daemon_in(state):
    with open_state(state):
        Path(f"{state}.lock").unlink()
        with pytest.raises(ConflictError, match="another daemon"), open_state(state):
            pass


def test_a_daemon_whose_file_is_gone_says_so_and_loses_nothing(start_daemon):
    daemon = start_daemon()
    path, aside = daemon.folder / "haizea.db", daemon.folder / "aside"
    first = daemon.rpc.create_lease(LATER)
    path.rename(aside)
    wait_until(lambda: daemon.health() == "failing")
    aside.rename(path)

    def booked():
        with suppress(Fault):
            return daemon.rpc.create_lease(LATER)

    second = wait_until(booked)
    wait_until(lambda: not path.with_suffix(".db.rescued").exists())
    for file in daemon.folder.glob("haizea.db*"):
        file.unlink()
    with pytest.raises(Fault, match="has been deleted") as refusal:
        daemon.rpc.create_lease(LATER)
    assert (refusal.value.faultCode, daemon.health(), len(daemon.rpc.get_leases())) == (503, "failing", 2)
    wait_until(lambda: daemon.log.count("All that it held is saved") == 2)
    daemon.kill(signal.SIGKILL)
    daemon.run("restore", f"{path}.rescued", "--replace")
    daemon.start()
    assert [lease["id"] for lease in daemon.rpc.get_leases()] == [first, second]
    assert "Traceback" not in daemon.log


def test_a_daemon_whose_file_is_overwritten_refuses_bookings(start_daemon, backup):
    daemon = start_daemon()
    daemon.rpc.create_lease(LATER)
    shutil.copy(backup, daemon.folder / "haizea.db")
    with pytest.raises(Fault, match="has been overwritten") as refusal:
        daemon.rpc.create_lease(LATER)
    assert (refusal.value.faultCode, daemon.health()) == (503, "failing")
    assert daemon.kill(signal.SIGTERM) == 0
    assert (daemon.folder / "haizea.db").read_bytes() == backup.read_bytes()
    assert "Traceback" not in daemon.log
