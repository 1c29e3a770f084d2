from itertools import count

import pytest


@pytest.fixture
def new_state(tmp_path):
    """tests/postgresql has fixtures of these names too, and runs with them the tests that need no file."""
    numbers = count(1)
    return lambda: tmp_path / f"state?#%41{next(numbers)}.db"


@pytest.fixture
def state(new_state):
    return new_state()
