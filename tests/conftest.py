import signal

import pytest

from tests.support.certificates import Authority
from tests.support.daemon import Daemon
from tests.support.examples import set_up_profiles

set_up_profiles()
# A shell's background job ignores SIGINT, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_login(monkeypatch, tmp_path):
    """Tests neither use nor replace the login of whoever runs them."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user-config"))
    monkeypatch.delenv("HAIZEA_CA_FILE", raising=False)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def start_daemon(tmp_path_factory):
    """Starts real daemons, each on a free port and a new state, and kills them after the test."""
    daemons = []

    def start(config=None, **options):
        daemons.append(Daemon(tmp_path_factory.mktemp("daemon"), config, **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.kill()
