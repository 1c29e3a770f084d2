import time

import pytest

HOUR, DAY = 3600, 86400


@pytest.mark.parametrize("step", [-3 * HOUR, 30 * DAY])
def test_a_step_that_is_undone_changes_nothing_even_with_a_restart(start_daemon, step):
    daemon, began = start_daemon(steppable=True), time.time()
    running = daemon.rpc.create_lease({"start": "now", "duration": "2h"})
    daemon.rpc.create_lease({"start": "+1d", "duration": "1h"})
    daemon.wait_for(running, "Active")
    before = daemon.rpc.get_leases()
    daemon.step_clock(step)
    assert daemon.rpc.get_leases() == before
    daemon.restart()
    assert daemon.rpc.get_leases() == before
    daemon.step_clock(-step)
    assert daemon.rpc.get_leases() == before
    billed = sum(row["node_hours"] for row in daemon.rpc.get_usage()) * HOUR
    assert billed <= time.time() - began + 2
    assert "the system clock is right again" in daemon.log
