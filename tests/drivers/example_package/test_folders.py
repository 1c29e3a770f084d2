import pytest

from haizea_rm.drivers.testing import DriverContract


class TestFolders(DriverContract):
    @pytest.fixture
    def config_path(self, tmp_path):
        for name in ("h1", "h2"):
            (tmp_path / name).mkdir()
        path = tmp_path / "haizea.yaml"
        path.write_text("driver: {type: folders}\nhosts: [{name: 'h[1-2]', root: .}]\n")
        return path
