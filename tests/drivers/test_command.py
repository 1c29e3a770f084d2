import fcntl
import shutil
from pathlib import Path

import pytest
import yaml

from haizea_rm.drivers.command.programs import MOST_PER_HOST
from haizea_rm.drivers.group import Group
from haizea_rm.drivers.interface import DriverError, Presence
from haizea_rm.model.actions import Action, ActionKind
from haizea_rm.model.errors import InputError
from haizea_rm.model.placement import Vm
from haizea_rm.model.request import OnPreempt
from tests.support.daemon import PATIENCE, wait_until

VM = (1, 1)
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ana"
UNTIL_RELEASED = "until [ -e released ]; do sleep 0.01; done"


@pytest.fixture
def configure(tmp_path, open_bench):
    def configure(**driver):
        path = tmp_path / "haizea.yaml"
        path.write_text(
            yaml.safe_dump({"hosts": [{"name": "h[1-2]"}], "driver": {"type": "command", **driver}})
        )
        return open_bench(path)

    yield configure
    (tmp_path / "released").touch()


@pytest.fixture
def scripts(configure):
    """Each script first writes its action in the file `calls`."""

    def scripts(timeout=PATIENCE, **bodies):
        bodies = {"start": "", "stop": "", **bodies}
        commands = {key: ["sh", "-c", f"echo $HAIZEA_ACTION >>calls; {body}"] for key, body in bodies.items()}
        return configure(timeout=timeout, **commands)

    return scripts


def calls(bench):
    path = bench.folder / "calls"
    return path.read_text().split() if path.exists() else []


def is_alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def test_the_request_arrives_as_text(scripts, tmp_path, monkeypatch):
    for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "HAIZEA_SERVER", "IPMI_USER"):
        monkeypatch.setenv(name, "set")
    bench = scripts(start='env -0 >environment; cp "$HAIZEA_USER_DATA_FILE" data')
    name, data = "$(touch oops); 'é\"", "#cloud-config\n" + "€" * 65_000
    fields = {"cpu": 0.5, "vmimage": "a.img", "vmimagesize": 9, "resources": {"gpu": 2}, "tags": ["y", "x"]}
    bench.start(bench.guest("b", 7, 3, name=name, ssh_key=KEY, user_data=data, **fields))
    seen = dict(line.split("=", 1) for line in (tmp_path / "environment").read_text().split("\0")[:-1])
    expected = {"ACTION": "start", "LEASE": "7", "VM": "3", "HOST": "h2", "NAME": name, "SSH_KEY": KEY}
    expected |= {"CPU": "0.5", "MEM": "16", "VMIMAGE": "a.img", "VMIMAGESIZE": "9", "DURATION": "3600"}
    expected |= {"RESOURCES": "gpu=2", "TAGS": "x,y", "TYPE": "BE", "KEEP_DISK": "false"}
    assert {key: seen[f"HAIZEA_{key}"] for key in expected} == expected
    assert [key for key, value in seen.items() if value == "set"] == ["IPMI_USER"]
    assert (tmp_path / "data").read_text() == data
    assert Path(seen["HAIZEA_USER_DATA_FILE"]).parents[2].stat().st_mode & 0o077 == 0
    bench.stop(bench.guest("b", 7, 3))
    assert not Path(seen["HAIZEA_USER_DATA_FILE"]).exists()


def test_a_group_shares_one_list_of_members_which_follows_a_move(scripts, tmp_path):
    look = 'cp "$HAIZEA_MEMBERS_FILE" $HAIZEA_VM_NAME'
    bench = scripts(start=look, suspend="", resume=look)
    guest = bench.guest(roles=[{"name": "the head"}, {"name": "worker"}])
    hosts = {host.id: host for host in bench.hosts.values()}

    def enact(kind, *vms):
        group = Group(Action(kind, 1, 1, vms, guest.request), hosts)
        for vm in vms:
            getattr(bench, kind)(guest._replace(vm_id=vm.id, host=hosts[vm.host], group=group))
        return {(tmp_path / f"lease1-vm{vm.id}").read_text() for vm in vms}

    head = "1 lease1-vm1 h1 the head\n"
    assert enact(ActionKind.START, Vm(1, 0, 1), Vm(2, 1, 1)) == {head + "2 lease1-vm2 h1 worker\n"}
    assert [file.stat().st_nlink for file in tmp_path.rglob("members")] == [2, 2]
    assert enact(ActionKind.RESUME, Vm(1, 0, 1), Vm(2, 1, 2)) == {head + "2 lease1-vm2 h2 worker\n"}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo noise; echo no power >&2; exit 4", r"^no power \(exit status 4\)$"),
        ("exit 1", "^exit status 1$"),
        ("kill -9 $$", "^killed by signal 9$"),
        (r"printf '\377' >&2; exit 1", "^\ufffd "),
        ("{ echo first; yes | head -c 5000000; echo last; } >&2; exit 1", r"(?s)^first.{0,1010}last \("),
    ],
)
def test_a_failure_has_its_cause(scripts, script, cause):
    bench = scripts(start=script)
    with pytest.raises(DriverError, match=cause):
        bench.start(bench.guest())


def test_the_time_limit_ends_the_children_too(scripts, tmp_path):
    bench = scripts(timeout=1, start="echo waiting >&2; sleep 100 & echo $! >child; yes")
    with pytest.raises(DriverError, match="timed out after 1 s: waiting"):
        bench.start(bench.guest())
    wait_until(lambda: not is_alive(int((tmp_path / "child").read_text())))


def test_a_child_in_the_background_delays_nothing_and_may_go_on_writing(scripts, tmp_path):
    bench = scripts(start=f"({UNTIL_RELEASED}; echo still here && touch survived) & echo 'Address: fe80::1'")
    bench.start(bench.guest())
    assert bench.driver.address(VM) == "fe80::1"
    bench.stop(bench.guest())
    (tmp_path / "released").touch()
    wait_until((tmp_path / "survived").exists)


def test_a_hung_host_gets_only_so_many_commands_and_delays_no_other(scripts, tmp_path):
    bench = scripts(start="[ $HAIZEA_HOST = h2 ] || flock -s gate true")
    with (tmp_path / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        hung = [bench.begin("start", bench.guest(vm_id=number + 1)) for number in range(MOST_PER_HOST + 2)]
        bench.start(bench.guest("b", 2))
        wait_until(lambda: len(calls(bench)) > MOST_PER_HOST)
        assert len(calls(bench)) == MOST_PER_HOST + 1
    assert [call.result(PATIENCE) for call in hung] == [None] * len(hung)


def test_a_start_in_flight_is_awaited_by_the_next_daemon_and_not_repeated(scripts, tmp_path):
    first, second = (scripts(start=f"{UNTIL_RELEASED}; echo address=10.0.0.7") for _ in range(2))
    first.begin("start", first.guest())
    wait_until(lambda: calls(first))
    repeated = second.begin("start", second.guest())
    (tmp_path / "released").touch()
    repeated.result(PATIENCE)
    assert (calls(second), second.driver.address(VM)) == (["start"], "10.0.0.7")
    third = scripts()
    third.survey(third.hosts["a"], [third.guest()])
    assert third.driver.address(VM) == "10.0.0.7"


@pytest.mark.parametrize(("status", "expected"), [("exit 0", []), ("exit 3", ["start"])])
def test_status_decides_about_a_start_whose_result_is_lost(scripts, status, expected):
    bench = scripts(start="[ -e once ] || { touch once; kill -9 $PPID; }", status=status)
    with pytest.raises(DriverError, match="without a result"):
        bench.start(bench.guest())
    bench.start(bench.guest())
    assert calls(bench) == ["start", "status", *expected]


def test_a_failed_start_is_not_repeated_on_a_vm_that_runs(scripts):
    bench = scripts(start="echo no network >&2; exit 1", status="")
    for _ in range(2):
        with pytest.raises(DriverError, match="no network"):
            bench.start(bench.guest())
    assert calls(bench) == ["start", "status"]


@pytest.mark.parametrize(
    ("status", "health", "presence"),
    [
        ("exit 0", "", Presence.RUNNING),
        ("exit 1", "", Presence.REMAINS),
        ("exit 3", "", Presence.REMAINS),
        ("exit 255", "", Presence.RUNNING),
        ("echo no route >&2; exit 1", "", Presence.RUNNING),
        ("exit 1", "exit 1", Presence.RUNNING),
    ],
)
def test_only_a_clear_no_from_a_healthy_host_ends_a_vm(scripts, status, health, presence):
    bench = scripts(status=status, health=health)
    bench.start(bench.guest())
    assert bench.survey(bench.hosts["a"], [bench.guest()]).vms == {VM: presence}


def test_vms_outlive_the_loss_of_their_records(scripts, tmp_path):
    bench = scripts()
    bench.start(bench.guest())
    shutil.rmtree(next(tmp_path.glob("haizea-vms-*")))
    assert bench.survey(bench.hosts["a"], [bench.guest()]).vms == {VM: Presence.RUNNING}


def test_a_leftover_is_stopped_with_its_own_fields_after_a_restart(scripts):
    bench = scripts(stop="exit 1")
    bench.start(bench.guest(name="mine"))
    with pytest.raises(DriverError):
        bench.stop(bench.guest(name="mine"))
    bench = scripts(stop="echo $HAIZEA_NAME >>calls")
    assert bench.survey(bench.hosts["a"], []).vms == {VM: Presence.REMAINS}
    bench.discard(VM, bench.hosts["a"])
    assert calls(bench)[-2:] == ["stop", "mine"]


def test_a_transfer_names_the_image_and_each_host(scripts):
    bench = scripts(transfer="echo $HAIZEA_HOST:$HAIZEA_VMIMAGE:$HAIZEA_VMIMAGESIZE >>calls")
    bench.transfer("a.img", 9, list(bench.hosts.values()))
    assert calls(bench) == ["transfer", "h1:a.img:9", "transfer", "h2:a.img:9"]


def test_without_a_suspend_command_the_request_says_that_it_is_requeued(scripts):
    request = scripts().guest().request
    assert (request.on_preempt, "requeued" in request.note) == (OnPreempt.REQUEUE, True)
    assert scripts(suspend="", resume="").guest().request.on_preempt is OnPreempt.SUSPEND


@pytest.mark.parametrize(
    ("program", "problem"),
    [("./gone", "does not exist"), ("./haizea.yaml", "chmod"), ("haizea.yaml", "write ./haizea.yaml")],
)
def test_a_program_that_cannot_run_is_an_error_at_start_up(configure, program, problem):
    with pytest.raises(InputError, match=f"driver.health: .*{problem}"):
        configure(start=["true"], stop=["true"], health=[program])


@pytest.mark.parametrize("text", [b"#!/bin/sh\r\ntrue\r\n", b"true\n", b"\xef\xbb\xbf#!/bin/sh\n"])
def test_a_script_with_a_bad_first_line_is_told_so(configure, tmp_path, text):
    (tmp_path / "script").write_bytes(text)
    (tmp_path / "script").chmod(0o755)
    bench = configure(start=["./script"], stop=["true"])
    with pytest.raises(DriverError, match=r"must begin with #!.*Unix line ends"):
        bench.start(bench.guest())


def test_a_program_that_has_gone_since_is_a_failure(configure, tmp_path):
    shutil.copy(shutil.which("true"), tmp_path)
    bench = configure(start=["./true"], stop=["./true"])
    (tmp_path / "true").unlink()
    with pytest.raises(DriverError, match=r"cannot run .*true: No such file"):
        bench.start(bench.guest())
