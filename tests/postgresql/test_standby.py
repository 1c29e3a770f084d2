import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from haizea_rm.client.rpc import Client
from tests.support.commands import shell
from tests.support.daemon import wait_until
from tests.support.faults import fault
from tests.support.postgresql import PASSWORD

LATER = {"start": "+5h", "duration": "1h"}


@pytest.fixture
def start(start_daemon, state):
    """Daemons of one site, whose driver notes in each one's folder what it was asked."""
    note = ["sh", "-c", 'echo "$HAIZEA_ACTION $HAIZEA_LEASE" >> actions']
    config = {"state": state.with_secrets, "driver": {"type": "command", "start": note, "stop": note}}

    def start():
        daemon = start_daemon(config | {"auth": "tokens"}, tokens=tokens)
        daemons.append(daemon)
        return daemon

    daemons, tokens = [], {}
    yield start
    assert not [daemon.log for daemon in daemons if PASSWORD in daemon.log or "Traceback" in daemon.log]


def actions(daemon):
    file = daemon.folder / "actions"
    return file.read_text().splitlines() if file.exists() else []


def both(first, second):
    return f"{first.url_of('op')},{second.url}"


def ids(daemon):
    return [lease["id"] for lease in daemon.rpc.get_leases()]


def test_a_standby_refuses_until_the_leader_is_killed(start):
    leader, standby = start(), start()
    assert (leader.health(), standby.health()) == ("ok", "standby")
    for call in standby.rpc.get_leases, lambda: standby.rpc.create_lease(LATER):
        with fault(503, "stands by"):
            call()
    assert "reloaded the configuration" in standby.reload(hosts=[{"name": "h[1-3]"}])
    assert "Lease ID: 1" in shell("haizea request -t +5h -d 1h", both(standby, leader)).stdout
    leader.kill()
    assert Client(both(leader, standby)).create_lease(**LATER) == 2
    assert (ids(standby), len(standby.rpc.get_hosts())) == ([1, 2], 3)
    assert standby.kill(signal.SIGTERM) == 0


def test_a_leader_frozen_in_a_transaction_commits_nothing_and_starts_nothing(start, state):
    leader, standby = start(), start()
    with ThreadPoolExecutor() as threads, psycopg.connect(state.with_secrets) as other:
        leader.rpc.create_lease({"start": "+3s", "duration": "1h"})
        other.execute("LOCK TABLE leases IN EXCLUSIVE MODE")
        booking = threads.submit(Client(both(leader, standby)).create_lease, **LATER)
        waits = "SELECT 1 FROM pg_locks WHERE relation = 'leases'::regclass AND NOT granted"
        wait_until(lambda: other.execute(waits).fetchone(), "the leader's write")
        with leader.frozen():
            other.commit()  # its row is now written, and not committed
            assert booking.result() == 2
            standby.wait_for(1, "Active")
            waiting = threads.submit(leader.rpc.get_lease, 1)
        with fault(503, "stands by"):
            waiting.result()
    wait_until(lambda: "this one stands by" in leader.log, "it to stand by")
    assert (leader.health(), ids(standby)) == ("standby", [1, 2])
    assert (actions(leader), actions(standby)) == ([], ["start 1"])
    standby.kill(signal.SIGTERM)
    wait_until(lambda: leader.health() == "ok", "it to lead again")
    assert (ids(leader), leader.rpc.create_lease(LATER)) == ([1, 2], 3)


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_with_the_database_away_reads_work_and_changes_wait(start, server, outage):
    daemon = start()
    daemon.rpc.create_lease(LATER)
    due = daemon.rpc.create_lease({"start": "+2s", "duration": "1h"})
    with getattr(server, outage)():
        for change in lambda: daemon.rpc.cancel_lease(1), lambda: daemon.rpc.create_lease(LATER):
            with fault(503, "the store cannot be") as refusal:
                change()
            assert PASSWORD not in str(refusal)
        assert (ids(daemon), daemon.rpc.get_lease(1)["state_name"]) == ([1, 2], "Scheduled")
        assert (len(daemon.rpc.get_hosts()), daemon.rpc.get_queue()) == (4, [])
        assert (daemon.health(), actions(daemon)) == ("failing", [])
    daemon.wait_for(due, "Active")
    assert (daemon.health(), daemon.rpc.create_lease(LATER), actions(daemon)) == ("ok", 3, ["start 2"])
