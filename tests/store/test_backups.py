import pytest
from sqlalchemy import select

from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.states import State
from haizea_rm.store.backups import back_up, restore
from haizea_rm.store.database import schema
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.store import Change, Store, StoreError
from haizea_rm.store.tables.pending_notices import PendingNotice
from haizea_rm.store.tables.users import Users
from tests.support.disk import full_disk
from tests.support.leases import FULL, PLAIN, SIZE

PENDING_NOTICE = PendingNotice("mail", "ana", "n1", 10, "subject", "{}")
DRAINED = Change("host", 1, 10, "ana", "set draining")


def contents(state):
    with open_state(state, alone=False) as connection:
        tables = [table for table in schema.metadata.sorted_tables if table is not schema.leader]
        return {table.name: set(connection.execute(select(table))) for table in tables}


def fill(state):
    with open_state(state) as connection:
        Users(connection).add("ana", admin=True)
        store = Store(connection)
        with store.recording(DRAINED):
            store.save([FULL, Lease(2, PLAIN, 0, State.DONE)], [Host(1, "a", SIZE)], [PENDING_NOTICE])


def test_a_restored_backup_has_every_row_and_takes_more(state, new_state, tmp_path):
    fill(state)
    back_up(state, backup := tmp_path / "backup.db")
    before = backup.read_bytes()
    restore(backup, restored := new_state())
    assert contents(restored) == contents(state)
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (before, 0o600)
    assert list(tmp_path.glob("backup*")) == [backup]
    with open_state(restored) as connection:
        store = Store(connection)
        with store.recording(DRAINED):
            store.save([], pending_notices=[PENDING_NOTICE])
        assert store.history("host", 1) == [DRAINED] * 2


def test_a_daemon_goes_on_from_a_backup_taken_while_it_ran(state, new_state, start_daemon, tmp_path):
    daemon = start_daemon({"state": written(state), "auth": "tokens"})
    running = daemon.rpc.create_lease({"start": "now", "duration": "1h"})
    daemon.rpc.create_lease({"start": "+2h", "duration": "1h"})
    daemon.wait_for(running, "Active")
    leases = daemon.rpc.get_leases({"keys": ["id", "state", "starts_at", "owner"]})
    assert "is backed up" in daemon.run("backup", tmp_path / "backup.db")
    daemon.rpc.cancel_lease(running)
    daemon.kill()
    daemon.configure(state=written(new_state()))
    assert "is copied into" in daemon.run("restore", tmp_path / "backup.db")
    daemon.start()
    assert daemon.rpc.get_leases({"keys": ["id", "state", "starts_at", "owner"]}) == leases
    assert daemon.rpc.create_lease({"start": "+5h", "duration": "1h"}) == 3


def written(state):
    return getattr(state, "with_secrets", str(state))


def test_nothing_is_overwritten(state, tmp_path):
    fill(state)
    back_up(state, backup := tmp_path / "backup.db")
    with pytest.raises(ConflictError, match="exists already"):
        back_up(state, backup)
    with pytest.raises(ConflictError, match="has leases or users already"):
        restore(backup, state)


def test_no_daemon_may_run_on_either_side_of_a_restore(state, tmp_path):
    fill(source := tmp_path / "source.db")
    for busy in source, state:
        with open_state(busy), pytest.raises(ConflictError, match="another daemon"):
            restore(source, state)
    restore(source, state)
    assert contents(state) == contents(source)


def test_a_backup_that_fails_leaves_no_file(state, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    with pytest.raises(NotFoundError):
        back_up(state, folder / "backup.db")
    fill(state)
    with pytest.raises(StoreError, match="cannot write the backup"):
        back_up(state, folder / "missing" / "backup.db")
    with open_state(state), full_disk(), pytest.raises((StoreError, InputError)):
        back_up(state, folder / "backup.db")
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(("content", "message"), [("", "is empty"), ("a: b\n" * 200, "not a database")])
def test_only_a_state_is_restored(state, tmp_path, content, message):
    (source := tmp_path / "source.db").write_text(content)
    with pytest.raises(InputError, match=rf"source\.db.*{message}"):
        restore(source, state)


def test_a_restore_keeps_what_it_replaces_and_gives_none_of_its_ids_again(state, tmp_path):
    fill(state)
    back_up(state, backup := tmp_path / "backup.db")
    with open_state(state) as connection:
        Store(connection).save([Lease(3, PLAIN, 0)])
        Store(connection).skip_ids(7)
    before = contents(state)
    kept = restore(backup, state, keep_in=tmp_path).replaced
    assert contents(kept / state.name if kept.is_dir() else kept) == before
    with open_state(state) as connection:
        store = Store(connection)
        assert (store.load(), store.last_id) == ([FULL], 7)
