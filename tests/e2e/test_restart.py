"""Starting, stopping and killing a real daemon."""

import signal
import sqlite3
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing

import pytest

from tests.support.faults import fault

ONE_HOST = {"hosts": [{"name": "h1", "cpu": 1, "memory": 1024}]}


def book(daemon, start, duration="1h", **fields):
    return daemon.rpc.create_lease({"start": start, "duration": duration, **fields})


def serve(config_path):
    command = [sys.executable, "-m", "haizea_rm", "serve", "--config", config_path]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def test_a_kill_loses_nothing(start_daemon):
    daemon = start_daemon(ONE_HOST)
    running = book(daemon, "now", request_id="first")
    waiting = [book(daemon, "best_effort") for _ in range(3)]
    book(daemon, "+1d")
    daemon.rpc.cancel_lease(last := book(daemon, "+2d"))
    daemon.wait_for(running, "Active")
    before = daemon.rpc.get_leases({"finished": True})

    daemon.restart()
    assert daemon.rpc.get_leases({"finished": True}) == before
    assert [lease["id"] for lease in daemon.rpc.get_queue()] == waiting
    assert (book(daemon, "now", request_id="first"), book(daemon, "+3d")) == (running, last + 1)
    assert daemon.log.count("h1 started") == 1
    daemon.rpc.notify_event(running, 0, 0)
    daemon.wait_for(waiting[0], "Active")


def test_a_start_that_a_kill_interrupted_is_sent_again(start_daemon):
    daemon = start_daemon(ONE_HOST | {"overheads": {"boot": 1}})
    lease = book(daemon, "now")
    daemon.restart()
    daemon.wait_for(lease, "Active")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_and_leaves_vms_running(start_daemon, how):
    daemon = start_daemon(ONE_HOST)
    daemon.wait_for(book(daemon, "now"), "Active")
    assert daemon.kill(how) == 0
    assert daemon.log.endswith("VMs are left running\n")
    assert "h1 stopped" not in daemon.log


def test_a_second_daemon_is_refused_the_same_state_or_port(start_daemon, tmp_path):
    daemon = start_daemon()
    other = tmp_path / "other.yaml"
    for config, message in [
        (f"listen: 127.0.0.1:0\nstate: {daemon.folder / 'haizea.db'}", "another daemon"),
        (f"listen: {daemon.config['listen']}", f"cannot listen on {daemon.config['listen']}"),
    ]:
        other.write_text(config)
        result = serve(other)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert message in result.stderr
    assert daemon.rpc.test_func() == 0


def test_it_says_so_while_the_store_cannot_be_written(start_daemon):
    daemon = start_daemon()
    with closing(sqlite3.connect(daemon.folder / "haizea.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with fault(503, "locked"):
            book(daemon, "now")
        with pytest.raises(urllib.error.HTTPError, match="503") as health:
            urllib.request.urlopen(f"{daemon.url}/health")
        health.value.close()
    assert book(daemon, "now") == 1
