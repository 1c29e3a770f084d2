"""The store's tests, on PostgreSQL."""

from tests.store.test_copying import *  # noqa: F403
from tests.store.test_damage import *  # noqa: F403
from tests.store.test_formats import *  # noqa: F403
from tests.store.test_store import *  # noqa: F403
from tests.store.test_upgrade import *  # noqa: F403
from tests.store.test_users import *  # noqa: F403
