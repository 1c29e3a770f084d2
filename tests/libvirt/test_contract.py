from typing import ClassVar

import pytest
import yaml

from haizea_rm.drivers.testing import DriverContract
from tests.support.libvirt_hosts import COUNTER


class TestLibvirt(DriverContract):
    request_fields: ClassVar = {"vmimage": COUNTER}

    @pytest.fixture
    def config_path(self, lab, tmp_path):
        (path := tmp_path / "haizea.yaml").write_text(yaml.safe_dump(lab.config()))
        return path
