"""A configuration that is cut off never turns a site into the default one."""

import re
import signal

import pytest

from haizea_rm.daemon.app.incomplete_config import require_complete, require_complete_for
from haizea_rm.formats.config.file import load_config
from haizea_rm.model.errors import InputError
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.store import Store
from tests.support.commands import shell
from tests.support.daemon import wait_until

HEAD = "listen: 127.0.0.1:0\ntimezone: UTC\nauth: tokens\n"
HOSTS = "hosts:\n  - name: h[1-2]\n"
DRIVER = "driver:\n  type: command\n  start: ['true']\n  stop: ['true']\n"
REAL = {
    "auth": "tokens",
    "hosts": [{"name": "h[1-2]"}],
    "driver": {"type": "command", "start": ["true"], "stop": ["true"]},
}
CUTS = {
    "": "is empty",
    "# our site\n\n": "is empty",
    HEAD + "hosts:": "line 4: hosts: is empty",
    HEAD + "hosts: []": "line 4: hosts: is empty",
    HEAD + DRIVER: "hosts: is missing",
    HEAD + HOSTS: "driver.type: is missing",
    HEAD + HOSTS + "driver:\n": "driver.type: is missing",
}


def test_a_reload_start_up_and_check_refuse_it_and_work_runs_on(start_daemon):
    daemon = start_daemon(REAL)
    lease = daemon.rpc.create_lease({"start": "now", "duration": "1h"})
    daemon.wait_for(lease, "Active")
    for text, message in CUTS.items():
        daemon.config_path.write_text(text)
        earlier = len(daemon.log)
        daemon.process.send_signal(signal.SIGHUP)
        verdict = wait_until(lambda start=earlier: re.search(".*reloaded.*\n", daemon.log[start:]))[0]
        assert re.search(f"not reloaded.*{message}.*half-saved", verdict)
    daemon.kill()
    for text in "", HEAD + DRIVER, HEAD + HOSTS:
        daemon.config_path.write_text(text)
        for command in "serve", "check":
            result = shell(f"haizea {command} --config {daemon.config_path}")
            assert (result.returncode, CUTS[text] in result.stdout + result.stderr) == (2, True)
    daemon.start()
    assert [host["name"] for host in daemon.rpc.get_hosts()] == ["h1", "h2"]
    assert daemon.rpc.get_lease(lease)["state_name"] == "Active"


def test_the_defaults_serve_a_site_that_has_them_or_asks_for_them(start_daemon):
    daemon = start_daemon(REAL)
    daemon.restart(hosts=[{"name": "node[1-4]"}], driver={"type": "simulated"})
    del daemon.config["hosts"], daemon.config["driver"]
    assert "not reloaded" not in daemon.reload()
    daemon.restart()
    assert len(daemon.rpc.get_hosts()) == 4


@pytest.mark.parametrize("text", [HEAD + HOSTS + DRIVER, HEAD + DRIVER + HOSTS])
def test_no_cut_gives_the_default_hosts_or_driver(tmp_path, text):
    path = tmp_path / "site.yaml"
    path.write_text(text)
    hosts, outcomes = load_config(path).hosts, set()
    for length in range(len(text) + 1):
        path.write_text(text[:length])
        try:
            require_complete(config := load_config(path), hosts, "command")
        except InputError:
            continue
        outcomes.add((config.hosts_given, config.driver.type))
    assert outcomes == {(True, "command")}


def test_a_state_that_records_no_driver_is_known_by_the_command_drivers_notes(tmp_path):
    (path := tmp_path / "site.yaml").write_text(HEAD + HOSTS)
    config = load_config(path)
    with open_state(config.state) as connection:
        require_complete_for(config, store := Store(connection))
        (tmp_path / f"haizea-vms-{store.site_id[:8]}").mkdir()
        with pytest.raises(InputError, match="has the command driver"):
            require_complete_for(config, store)
