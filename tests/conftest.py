import pytest

from tests.support.daemon import Daemon


@pytest.fixture
def start_daemon(tmp_path_factory):
    """Starts real daemons, each on a free port and a new state, and kills them after the test."""
    daemons = []

    def start(config=None):
        daemons.append(Daemon(tmp_path_factory.mktemp("daemon"), config))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.kill()
