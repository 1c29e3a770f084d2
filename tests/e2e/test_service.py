"""The daemon as systemd runs it."""

import shutil
import signal
import socket
import subprocess

import pytest

from tests.support.commands import ROOT
from tests.support.daemon import PATIENCE


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("check", ["verify --recursive-errors=no", "security --offline=true --threshold=40"])
@pytest.mark.parametrize("unit", ["haizea.service", "haizea-agent.service"])
def test_systemd_accepts_the_unit(unit, check):
    command = ["systemd-analyze", *check.split(), ROOT / "etc" / unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_of_each_step(start_daemon, tmp_path_factory, monkeypatch, abstract):
    def next_news():
        return next(text for text in iter(lambda: systemd.recv(4096).decode(), None) if text != "WATCHDOG=1")

    path = tmp_path_factory.mktemp("sd") / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{path}" if abstract else str(path))
        systemd.settimeout(PATIENCE)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{path}" if abstract else str(path))
        monkeypatch.setenv("WATCHDOG_USEC", "600000")
        daemon = start_daemon()
        assert next_news() == f"READY=1\nSTATUS=listening on {daemon.url}"
        assert [systemd.recv(4096), systemd.recv(4096)] == [b"WATCHDOG=1"] * 2
        daemon.reload(colour="red")
        assert next_news().startswith("RELOADING=1\nMONOTONIC_USEC=")
        assert next_news().startswith("READY=1\nSTATUS=the configuration is not reloaded")
        assert daemon.kill(signal.SIGTERM) == 0
        assert next_news() == "STOPPING=1"


def test_a_reload_takes_the_whole_file_or_none_of_it(start_daemon):
    daemon = start_daemon({"hosts": [{"name": "a"}]})
    good = daemon.config | {"hosts": [{"name": "a"}, {"name": "b"}]}
    real = {"type": "command", "start": ["true"], "stop": ["true"]}
    for change, cause in [
        ({"colour": "red"}, "colour"),
        ({"listen": "127.0.0.1:1"}, "`listen` needs a restart"),
        ({"state": "other.db"}, "`state` needs a restart"),
        ({"driver": real}, "unsafe"),
        ({"driver": real, "auth": "tokens"}, "restart"),
    ]:
        daemon.config = good | change
        line = daemon.reload()
        assert ("old one stays in force" in line, cause in line) == (True, True), line
        assert len(daemon.rpc.get_hosts()) == 1
    daemon.config = good | {"auth": "tokens"}
    daemon.reload()
    assert daemon.proxy(daemon.url_of("ana")).whoami() == {"name": "ana", "admin": False}
    assert len(daemon.proxy(daemon.url_of("ana")).get_hosts()) == 2
