from contextlib import closing

import pytest

from haizea_rm.model.settings.database import DatabaseUrl
from tests.support.postgresql import Server


@pytest.fixture(scope="session")
def server():
    with closing(Server()) as server:
        yield server


@pytest.fixture
def new_state(server):
    return lambda: DatabaseUrl(server.new_database())


@pytest.fixture
def state(new_state):
    return new_state()
