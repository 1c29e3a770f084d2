"""What a stop tells the driver, and what is left of one that failed."""

from haizea_rm.model.messages.events import VmEnded
from tests.support.pool import HOUR, Pool, best_effort, reservation


def test_only_what_removes_a_vm_is_told_to_keep_its_disk():
    pool = Pool(2)
    lease = pool.submit(best_effort(2 * HOUR, 2, keep_disk=True))
    pool.submit(reservation("10:00", vms=2))
    pool.run_until("11:30")
    pool.do(VmEnded(lease, 1))
    pool.run_until("13:00")
    told = {action.kind.value: action.keep_disk for _, action in pool.actions if action.lease_id == lease}
    assert told == {"start": False, "suspend": False, "resume": False, "remove": True, "stop": True}
