import fcntl
import os

import pytest
import yaml

from haizea_rm.drivers.interface import DriverError
from tests.support.daemon import PATIENCE


def test_a_command_that_still_waits_when_its_daemon_ends_is_dropped(open_bench, tmp_path):
    """Locks are not granted in order, so it could run after the next daemon's stop, and leave a VM."""
    driver = {"type": "command", "start": ["touch", "vm"], "stop": ["rm", "-f", "vm"]}
    (config := tmp_path / "haizea.yaml").write_text(
        yaml.safe_dump({"hosts": [{"name": "h1"}], "driver": driver})
    )
    (vm_folder := tmp_path / "haizea-vms-00000000/on-h1/1-1").mkdir(parents=True)
    earlier_command = os.open(vm_folder, os.O_RDONLY)
    fcntl.flock(earlier_command, fcntl.LOCK_EX)
    bench = open_bench(config)
    waiting = bench.begin("start", bench.spec())
    bench.close()
    successor = open_bench(config)
    successor.stop(successor.spec(lease_id=2))
    os.close(earlier_command)
    with pytest.raises(DriverError, match="the daemon is stopping"):
        waiting.result(PATIENCE)
    assert not (tmp_path / "vm").exists()
