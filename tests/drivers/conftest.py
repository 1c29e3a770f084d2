import pytest

from haizea_rm.drivers.testing import DriverHarness

collect_ignore = ["example_package"]  # test_other_packages.py installs it, and runs its tests


@pytest.fixture
def open_bench(request):
    """Each is the same site, as after a restart."""

    def open_bench(config_path):
        bench = DriverHarness(config_path, site_id="0" * 32)
        request.addfinalizer(bench.end)
        return bench

    return open_bench
