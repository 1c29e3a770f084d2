"""Tests for a driver in any package. They need pytest."""

import pytest

pytest.register_assert_rewrite("haizea_rm.drivers.testing.contract")

from haizea_rm.drivers.testing.contract import DriverContract  # noqa: E402 - after the registration
from haizea_rm.drivers.testing.harness import DriverHarness  # noqa: E402

__all__ = ["DriverContract", "DriverHarness"]
