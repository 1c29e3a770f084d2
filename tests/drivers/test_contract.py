"""tests/libvirt/test_contract.py holds the third driver to the same."""

import pytest

from tests.support.driver_contract import DriverContract
from tests.support.drivers import copy_example


class TestSimulated(DriverContract):
    can_survey = False

    @pytest.fixture
    def site(self, open_bench, tmp_path):
        path = tmp_path / "haizea.yaml"
        path.write_text("overheads: {suspend_rate: 4000, resume_rate: 4000, network_rate: 4000}")
        return open_bench(path)


class TestCommand(DriverContract):
    @pytest.fixture
    def site(self, open_bench, tmp_path):
        yield open_bench(copy_example(tmp_path))
        assert list(tmp_path.glob("run/*/*")) == []
