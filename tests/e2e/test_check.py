import json
from datetime import UTC, datetime

import pytest
import yaml

from tests.support.commands import ROOT, shell


@pytest.fixture
def check(tmp_path):
    def run(path=tmp_path / "site.yaml", **config):
        if config:
            path.write_text(yaml.safe_dump(config))
        result = shell(f"haizea check --json --config {path}")
        found = {row["subject"]: f"{row['result']}: {row['detail']}" for row in json.loads(result.stdout)}
        return result.returncode, found

    return run


def test_a_new_site_is_well_and_gets_no_state_file(check, tmp_path):
    status, found = check(timezone="UTC")
    assert (status, list(found)) == (0, ["configuration", "safety", "store"])
    assert [file.name for file in tmp_path.iterdir()] == ["site.yaml"]
    assert "4 simulated hosts" in shell("haizea check", folder=tmp_path).stdout


def test_a_state_of_an_older_format_is_read_and_left_as_it_is(check, tmp_path):
    old = (ROOT / "tests/store/formats/1.db").read_bytes()
    (tmp_path / "haizea.db").write_bytes(old)
    _, found = check(auth="tokens")
    assert ("operators: " in found["users"], "half-saved" in found["configuration"]) == (True, True)
    assert (tmp_path / "haizea.db").read_bytes() == old


def test_it_works_beside_a_daemon(check, start_daemon):
    daemon = start_daemon({"auth": "tokens"})
    daemon.rpc.create_lease({"start": "+1h", "duration": 60})
    status, found = check(daemon.config_path)
    assert (status, found["users"]) == (0, "ok: 1; operators: op")
    assert "1 live lease" in found["store"]


def test_all_that_would_stop_the_daemon_is_named_at_once(check):
    status, found = check(
        state="none/haizea.db",
        tls={"certificate": "a", "key": "b"},
        driver={"type": "command", "start": ["./none"], "stop": ["true"]},
    )
    assert (status, [name for name in found if found[name].startswith("fatal")]) == (
        2,
        ["safety", "tls", "store", "driver"],
    )
    status, found = check(colour="red")
    assert (status, "colour" in found["configuration"]) == (2, True)


def test_what_would_not_work_is_named(check, authority):
    health = "case $HAIZEA_HOST in h2) echo no power >&2; exit 1;; h3) sleep 60;; esac"
    status, found = check(
        auth="tokens",
        tls=authority.issue(not_after=datetime(2001, 1, 1, tzinfo=UTC)),
        hosts=[{"name": "h[1-3]"}],
        driver={
            "type": "command",
            "start": ["true"],
            "stop": ["true"],
            "health": ["sh", "-c", health],
            "timeout": 1,
        },
    )
    problems = [name for name in found if found[name].startswith("problem")]
    assert (status, problems) == (1, ["tls", "users", "host h2", "host h3"])
    assert "no power" in found["host h2"]


def test_each_image_is_tried(check, tmp_path):
    pytest.importorskip("libvirt")
    (tmp_path / "images").mkdir()
    (tmp_path / "images/good.raw").write_bytes(bytes(4096))
    (tmp_path / "images/packed.gz").write_bytes(b"\x1f\x8b" + bytes(4096))
    _, found = check(
        auth="tokens",
        driver={"type": "libvirt"},
        images={"repository": "images"},
        hosts=[{"name": "h", "uri": f"qemu+unix:///session?socket={tmp_path}/none"}],
    )
    assert found["image good.raw"] == "ok: raw, 1 MB"
    assert "gzip" in found["image packed.gz"]


def reload_findings(daemon):
    result = shell(f"haizea check --json --config {daemon.config_path}")
    rows = json.loads(result.stdout)
    return result.returncode, [row["detail"] for row in rows if row["subject"] == "reload"]


def test_it_says_what_a_reload_then_does(start_daemon):
    daemon = start_daemon({"hosts": [{"name": "h[1-3]", "cpu": 1}]})
    small = daemon.rpc.create_lease({"start": "+1h", "duration": 60})
    large = daemon.rpc.create_lease({"start": "+2h", "duration": 60, "numnodes": 3})
    assert reload_findings(daemon) == (0, ["would change no host and no lease"])
    before = daemon.rpc.get_leases(), daemon.rpc.get_hosts()
    daemon.configure(hosts=[{"name": "h2", "cpu": 1}, {"name": "h3", "cpu": 1, "tags": ["new"]}])
    assert reload_findings(daemon) == (
        1,
        [
            "would change host(s) h3",
            "would remove host(s) h1",
            f"would move lease(s) {small}",
            f"would put at risk lease(s) {large}",
        ],
    )
    assert (daemon.rpc.get_leases(), daemon.rpc.get_hosts()) == before
    daemon.reload()
    assert daemon.rpc.get_lease(small)["vms"][0]["host"] != "h1"
    assert daemon.rpc.get_lease(large)["at_risk"]
    daemon.kill()
    daemon.configure(hosts=[*daemon.config["hosts"], {"name": "h4", "cpu": 1}])
    assert reload_findings(daemon) == (
        0,
        ["would add host(s) h4", f"would find room for at-risk lease(s) {large}"],
    )
