import dataclasses
import json
import resource
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from haizea_rm.model.actions import ActionKind
from haizea_rm.model.advice import Advice, Filtered
from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.model.hosts import Host, HostState, host_set
from haizea_rm.model.lease import Lease, Phase, PhaseKind, Slot
from haizea_rm.model.placement import Share, Vm
from haizea_rm.model.request import UNLIMITED, LeaseType, OnPreempt, Request, Role
from haizea_rm.model.resources import Resources
from haizea_rm.model.states import State
from haizea_rm.store import codec, schema
from haizea_rm.store.opening import inspect_state, open_state
from haizea_rm.store.store import Change, Search, Store, StoreError

SIZE = Resources(50, 512, (("fpga", 1), ("gpu", 2)))
PLAIN = Request(LeaseType.BEST_EFFORT, 60, (Role("", 1, Resources(100, 1024)),))
FULL = Lease(
    id=1,
    request=Request(
        type=LeaseType.RESERVATION,
        duration=UNLIMITED,
        roles=(Role("head", 2, SIZE, frozenset({"a100", "ssd"}), "head.img", 700, essential=True),),
        start=100,
        preemptible=True,
        on_preempt=OnPreempt.REQUEUE,
        image="lab.img",
        image_size=800,
        name="Zoë's \"class\"'; --",
        owner="ana",
        request_id="r-1",
        ssh_key="ssh-ed25519 AAAA",
        user_data="#cloud-config\n",
        keep_disk=True,
        note="requeued if preempted",
        deadline=400,
        hold=50,
        series=1,
        hosts=host_set([4, 5]),
        max_nodes=8,
        advice=Advice((Filtered("near", host_set([1, 2]), 3),), (0b110, ~0b10), True, 0.5),
    ),
    submitted=10,
    state=State.MIGRATING,
    since=20,
    slot=Slot(90, 100, 200, 210, (Share(1, 2, host_set([1, 2, 3, 7, 10_000])),), cut=True, granted=300),
    vms=(Vm(1, 1, 2, 3),),
    leaving=(Vm(2, 1, 7, 1),),
    action=ActionKind.MIGRATE,
    serial=4,
    worked=5,
    preemptions=6,
    started=30,
    ended=40,
    reason="why",
    past=(Phase(PhaseKind.SUSPEND, 30, 35, (Vm(1, 1, 3, 2),)),),
    staged=True,
    failures=2,
    avoid=host_set([2, 3, 9]),
    at_risk=True,
    lapses=60,
    warned=200,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state?#1.db"


@pytest.fixture
def store(path):
    with open_state(path) as connection:
        yield Store(connection)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def all_filled(value):
    if dataclasses.is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    return bool(value) and (not isinstance(value, tuple) or all(map(all_filled, value)))


def test_every_field_survives(path):
    assert all_filled(FULL), "a new field needs a value here, and a key in the codec"
    leases = [FULL, Lease(2, PLAIN._replace(start=0, max_nodes=0), 0, started=0)]
    with open_state(path) as connection:
        Store(connection).save(leases)
    with open_state(path) as connection:
        assert Store(connection).load() == leases


def test_a_set_of_hosts_is_stored_as_ranges():
    slot = Slot(0, 0, 1, 1, (Share(0, 1, host_set(range(1, 10_001))),))
    stored = json.loads(codec.encode_lease(Lease(1, PLAIN, 0, slot=slot)))
    assert stored["slot"]["placement"] == [[0, 1, [[1, 10_001]]]]


def test_history_is_kept_but_not_loaded_and_its_ids_stay_used(store):
    leases = [Lease(number, PLAIN._replace(request_id=f"r{number}"), 0) for number in (1, 2, 3)]
    store.save(leases)
    leases[1].state, leases[1].vms = State.CANCELLED, (Vm(1, 0, 1),)
    leases[2].state = State.DONE
    store.save(leases[1:])
    store.last_id = 0
    assert store.load() == leases[:2]
    assert (store.last_id, store.get(3), store.get(4), store.get(2**70)) == (3, leases[2], None, None)
    assert (store.find_request("", "r3"), store.find_request("ana", "r3")) == (3, None)


@pytest.mark.parametrize(
    ("search", "ids"),
    [
        (Search(), [1, 2]),
        (Search(finished=True), [1, 2, 3]),
        (Search(finished=True, after_id=1, limit=1), [2]),
        (Search(state=State.NEW), [2]),
        (Search(type=LeaseType.RESERVATION), [1]),
        (Search(owner="", finished=True), [2, 3]),
    ],
)
def test_find(store, search, ids):
    store.save([FULL, Lease(2, PLAIN, 0), Lease(3, PLAIN, 0, State.CANCELLED, vms=FULL.vms)])
    assert [lease.id for lease in store.find(search, {})] == ids


def test_hosts_that_leave_keep_their_ids(store):
    first, second = (
        Host(1, "a", SIZE, frozenset({"x"}), HostState.DOWN, "no answer", unhealthy=True, lends=True),
        Host(2, "b", SIZE),
    )
    assert all_filled(first), "a new field needs a value here, and a key in the codec"
    store.save([], [first, second])
    store.save([], [second])
    assert (store.hosts(present=True), store.hosts(present=False)) == ([second], [first])


def test_each_store_has_a_site_id_of_its_own_for_good(path):
    def site_id(path):
        with open_state(path) as connection:
            return Store(connection).site_id

    assert site_id(path) == site_id(path) != site_id(path.with_name("other.db"))


def test_a_record_is_committed_with_its_change_or_not_at_all(store):
    booked = Change("lease", 1, 10, "ana", "booked")
    with store.recording(booked._replace(what="refused")):
        pass
    with store.recording(booked._replace(what="failed")), pytest.raises(StoreError):
        store.save([FULL, FULL])
    with store.recording(booked):
        store.save([FULL])
        store.save([FULL])
    assert (store.history("lease", 1), store.history("host", 1)) == ([booked], [])


def test_the_migrations_build_the_schema_on_a_durable_file(path):
    with open_state(path) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == "1"
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
    assert path.stat().st_mode & 0o077 == 0


def test_a_write_to_a_full_disk_changes_nothing(store):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        for write in (lambda: store.save([FULL]), store.probe):
            with pytest.raises(StoreError, match="cannot be written"):
                write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (store.last_id, store.load()) == (0, [])
    store.probe()
    store.save([FULL])
    assert store.load() == [FULL]


def test_a_damaged_record_is_a_clear_error(store, path):
    store.save([FULL])
    sql(path, "UPDATE leases SET data = '{}'")
    with pytest.raises(StoreError, match="a record is damaged"):
        store.load()


def test_a_second_opening_is_refused_also_through_a_link(store, path):
    link = path.with_name("link.db")
    link.symlink_to(path)
    with pytest.raises(ConflictError, match="another daemon"), open_state(link):
        pass


def test_a_file_open_to_all_is_made_private(path):
    ours(path)
    path.chmod(0o644)
    with open_state(path):
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir() if file.suffix != ".lock"} == {
            0o600
        }


def ours(path):
    with open_state(path) as connection:
        Store(connection).save([Lease(number, PLAIN, 0, State.DONE) for number in range(1, 500)])


def newer(path):
    ours(path)
    sql(path, "UPDATE haizea_format SET version_num = '99'")


def overwritten(path):
    ours(path)
    path.write_bytes(path.read_bytes()[:-8192] + bytes(8192))


def truncated(path):
    ours(path)
    path.write_bytes(path.read_bytes()[:20_000])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "a newer version of haizea wrote it, in format 99"),
        (overwritten, "damaged|malformed"),
        (truncated, "damaged|malformed"),
        (lambda path: sql(path, "CREATE TABLE leases (ip)"), "another program's database"),
        (lambda path: path.write_text("listen: 127.0.0.1\n" * 100), "not a database"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_left_untouched(path, make, message):
    make(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message) as refusal, open_state(path):
        pass
    assert str(path) in str(refusal.value)
    with pytest.raises(InputError, match=message), inspect_state(path):
        pass
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["missing/state.db", "file/state.db", "folder"])
def test_a_place_that_cannot_be_written_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="cannot write the state file"), open_state(tmp_path / name):
        pass
