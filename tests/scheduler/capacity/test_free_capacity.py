import pytest

from haizea_rm.model.hosts import host_set
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import Share
from haizea_rm.scheduler.capacity.free_capacity import room_beside
from haizea_rm.scheduler.capacity.inventory import Inventory
from haizea_rm.scheduler.capacity.slot_table import make_allocation
from tests.support.pool import Pool, host, immediate, role

INVENTORY = Inventory(Pool([host(8, 8192, gpu=8)] * 2).hosts)


def on_host_1(vms, begin=0, end=10):
    slot = Slot(begin, begin, end, end, (Share(0, 1, host_set([1])),))
    return make_allocation(INVENTORY, Lease(1, immediate(vms=vms), 0), slot)


@pytest.mark.parametrize(("resource", "unit"), [("cpu", 1), ("mem", 1024), ("gpu", 1)])
def test_each_resource_counts_at_its_peak(resource, unit):
    def taking(units):
        return role(**{"cpu": 0.01, "mem": 1, resource: units * unit})

    room = room_beside(
        INVENTORY, [on_host_1(taking(2), 0, 10), on_host_1(taking(3), 5, 15), on_host_1(taking(4), 15, 20)]
    )
    assert room.places(INVENTORY.shape(taking(1).size, frozenset())) == 3 + 8


@pytest.mark.parametrize("hosts", [(1, 2), (2, 1)])
def test_a_host_lacks_room_whichever_role_wants_it(hosts):
    room = room_beside(INVENTORY, [on_host_1(role(cpu=7))])
    placement = tuple(Share(index, 1, 1 << host_id) for index, host_id in enumerate(hosts))
    assert room.lacking(INVENTORY.usage(immediate(vms=[role(cpu=2)] * 2), placement)) == host_set([1])
