import shlex

import pytest
from click.testing import CliRunner

from haizea_rm.cli import main
from tests.support.commands import NO_SERVER


@pytest.fixture
def haizea(monkeypatch):
    """Runs a command line in this process, and checks its exit status."""
    monkeypatch.setenv("HAIZEA_SERVER", NO_SERVER)

    def run(line, status=0):
        result = CliRunner().invoke(main.haizea, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def site(start_daemon, haizea, monkeypatch):
    """Starts a daemon in Madrid's zone, for `haizea` to call."""

    def start(**config):
        daemon = start_daemon({"timezone": "Europe/Madrid", **config})
        monkeypatch.setenv("HAIZEA_SERVER", daemon.url)
        return daemon

    return start
