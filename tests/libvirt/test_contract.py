from tests.support.driver_contract import DriverContract


class TestLibvirt(DriverContract):
    """With the `site` of conftest.py."""
