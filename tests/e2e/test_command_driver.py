"""A real daemon with real scripts."""

import signal

import pytest
import yaml

from tests.support.daemon import Daemon, wait_until
from tests.support.drivers import copy_example

LOG = "echo $HAIZEA_ACTION $HAIZEA_LEASE $HAIZEA_HOST >>calls"


def scripted(hosts=2, **bodies):
    bodies = {"start": "", "stop": "", **bodies}
    commands = {key: ["sh", "-c", f"{LOG}; {body}"] for key, body in bodies.items()}
    hosts = [{"name": f"h[1-{hosts}]", "cpu": 1, "memory": 1024}]
    return {"auth": "tokens", "hosts": hosts, "driver": {"type": "command", "timeout": 20, **commands}}


def calls(daemon):
    path = daemon.folder / "calls"
    return path.read_text().splitlines() if path.exists() else []


def book(daemon, start="now", duration="1h", **fields):
    return daemon.rpc.create_lease({"start": start, "duration": duration, **fields})


@pytest.fixture
def example(tmp_path):
    daemon = Daemon(tmp_path, yaml.safe_load(copy_example(tmp_path).read_text()))
    yield daemon
    for plug in tmp_path.glob("run/*.unplugged"):
        plug.unlink()
    for lease in daemon.rpc.get_leases():
        daemon.rpc.cancel_lease(lease["id"])
    try:
        wait_until(lambda: not machines(daemon), "the VMs to be gone")
    finally:
        daemon.kill()


def machines(daemon):
    return sorted(f"{path.parent.name}/{path.name}" for path in daemon.folder.glob("run/*/*"))


def test_the_example_suspends_work_for_a_reservation_and_resumes_it(example):
    work = book(example, "best_effort", numnodes=3)
    assert [vm["address"] for vm in example.wait_for(work, "Active")["vms"]] == ["127.0.0.1"] * 3
    promise = book(example, "now")
    example.wait_for(promise, "Active")
    assert example.rpc.get_lease(work)["state_name"] == "Suspended-Queued"
    example.rpc.cancel_lease(promise)
    example.wait_for(work, "Active")
    example.restart()
    wait_until(lambda: example.rpc.get_lease(work)["vms"][0]["address"] == "127.0.0.1")
    assert machines(example) == ["node1/1-1", "node2/1-2", "node3/1-3"]


def test_the_example_leaves_a_host_that_is_given_up_and_clears_it_when_it_returns(example):
    example.reload(health={"every": 1, "failures": 1, "give_up_after": 1})
    work = book(example, "best_effort")
    example.wait_for(work, "Active")
    plug = example.folder / "run/node1.unplugged"
    plug.touch()
    wait_until(lambda: machines(example) == ["node1/1-1", "node2/1-1"])
    assert "node1 is unplugged" in example.rpc.get_hosts()[0]["reason"]
    example.restart()
    plug.unlink()
    wait_until(lambda: machines(example) == ["node2/1-1"])
    example.wait_for(work, "Active")


def test_standard_error_reaches_an_operator_as_one_safe_line(start_daemon):
    daemon = start_daemon(scripted(1, start=r"printf 'no <power>\033[2J\0' >&2; exit 7"))
    lease = daemon.wait_for(book(daemon), "Fail")
    assert (
        lease["reason"] == r"VM 1 on h1 did not start: exit status 7; the driver said: no <power>\x1b[2J\x00"
    )
    wait_until(lambda: calls(daemon) == ["start 1 h1"] * 3 + ["stop 1 h1"])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("ends", ["before the restart", "after it"])
def test_a_daemon_that_ends_in_the_middle_of_a_start_starts_no_vm_twice(start_daemon, how, ends):
    daemon = start_daemon(
        scripted(start="until [ -e released ]; do sleep 0.01; done; echo up; echo up >>calls")
    )
    lease = book(daemon, numnodes=2)
    wait_until(lambda: len(calls(daemon)) == 2)
    daemon.kill(how)
    if ends == "before the restart":
        (daemon.folder / "released").touch()
        wait_until(lambda: len(calls(daemon)) == 4)
    daemon.start()
    (daemon.folder / "released").touch()
    daemon.wait_for(lease, "Active")
    assert sorted(calls(daemon)) == ["start 1 h1", "start 1 h2", "up", "up"]


def test_a_cancel_in_the_middle_of_a_start_stops_the_vm_once_it_is_there(start_daemon):
    daemon = start_daemon(scripted(1, start="until [ -e released ]; do sleep 0.01; done; echo up >>calls"))
    first = book(daemon)
    wait_until(lambda: calls(daemon))
    daemon.rpc.cancel_lease(first)
    second = book(daemon, "best_effort")
    (daemon.folder / "released").touch()
    daemon.wait_for(second, "Active")
    assert calls(daemon) == ["start 1 h1", "up", "stop 1 h1", "start 2 h1", "up"]


def test_a_vm_that_died_while_the_daemon_was_down_is_reported(start_daemon):
    daemon = start_daemon(scripted(start="touch vm", status="test -e vm"))
    lease = book(daemon)
    daemon.wait_for(lease, "Active")
    daemon.kill()
    (daemon.folder / "vm").unlink()
    daemon.start()
    assert "no longer runs on h1" in daemon.wait_for(lease, "Fail")["reason"]


def test_an_image_that_no_lease_needs_is_deleted_from_its_host(start_daemon):
    copy = "$HAIZEA_HOST-$HAIZEA_VMIMAGE"
    daemon = start_daemon(scripted(1, transfer=f"touch {copy}", evict=f"rm {copy}"))
    lease = book(daemon, "best_effort", vmimage="a.img", vmimagesize=1)
    daemon.wait_for(lease, "Active")
    assert (daemon.folder / "h1-a.img").exists()
    daemon.rpc.cancel_lease(lease)
    wait_until(lambda: not (daemon.folder / "h1-a.img").exists(), "the image to go")
