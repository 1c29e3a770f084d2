import pytest

from tests.support.pool import HOUR, Pool, best_effort, host, reservation, role

G = 1024


@pytest.mark.parametrize("disk", [0, 4 * G])
@pytest.mark.parametrize("now", ["09:30", "09:59:50", "10:30"])  # before, during and after the save
def test_work_that_is_suspended_keeps_its_disk_and_its_memory_to_the_megabyte(now, disk):
    pool = Pool([host(disk=10 * G)])
    pool.submit(best_effort(8 * HOUR, role(disk=disk) if disk else role()))
    pool.submit(reservation("10:00"))
    pool.run_until(now)
    left = 9 * G - disk
    fits = [pool.check(reservation("12:00", vms=role(disk=wanted))).fits for wanted in (left, left + 1)]
    assert fits == [True, False]
