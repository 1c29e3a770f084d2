"""tests/libvirt/test_contract.py holds the third driver to the same."""

import pytest

from haizea_rm.drivers.testing import DriverContract
from tests.support.drivers import copy_example


class TestSimulated(DriverContract):
    can_survey = False

    @pytest.fixture
    def config_path(self, tmp_path):
        path = tmp_path / "haizea.yaml"
        path.write_text("overheads: {suspend_rate: 4000, resume_rate: 4000, network_rate: 4000}")
        return path


class TestCommand(DriverContract):
    @pytest.fixture
    def config_path(self, tmp_path):
        yield copy_example(tmp_path)
        assert list(tmp_path.glob("run/*/*")) == []
