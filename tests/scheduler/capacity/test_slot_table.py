"""The slot table and its queries against a model that looks at every host in every second."""

from random import Random

import pytest

from haizea_rm.model.hosts import first_hosts, host_ids, host_ranges, host_set
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import Share, vms_of
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.inventory import Inventory
from haizea_rm.scheduler.capacity.search_limit import SearchLimit
from haizea_rm.scheduler.capacity.slot_table import SlotTable, make_allocation
from tests.support.pool import Pool, host, immediate, role

HOSTS = Pool([host(), host(), host(2, 2048), host(4, 4096, ["fast"]), host(4, 2048, gpu=2)]).hosts
ROLES = [role(), role(cpu=0.5, mem=512), role(cpu=2), role(tags=["fast"]), role(gpu=1, mem=256)]
STEPS = 40


def amounts(resources):
    return [resources.cpu, resources.mem, dict(resources.extra).get("gpu", 0)]


class Model:
    def __init__(self, unit):
        self.unit = unit
        self.leases = {}

    def places_on(self, host, role, begin, end):
        if not role.tags <= host.tags:
            return 0
        fits = []
        for time in range(begin, end, self.unit):
            free = amounts(host.capacity)
            for lease in self.leases.values():
                for vm in vms_of(lease.slot.placement):
                    if vm.host == host.id and lease.slot.begin <= time < lease.slot.end:
                        free = [
                            a - b for a, b in zip(free, amounts(lease.request.roles[0].size), strict=True)
                        ]
            fits += [have // take for have, take in zip(free, amounts(role.size), strict=True) if take]
        return min(fits)

    def places(self, role, begin, end):
        return sum(self.places_on(host, role, begin, end) for host in HOSTS)


@pytest.mark.parametrize("unit", [1, 50, 43200])  # across shelves, and across a timeline's intervals
@pytest.mark.parametrize("seed", range(5))
def test_queries_agree_with_brute_force(seed, unit):
    random, inventory, table, model = Random(seed), Inventory(HOSTS), SlotTable(), Model(unit)
    draft = Draft(inventory, table, 0, SearchLimit())

    def window():
        begin = random.randrange(STEPS)
        return begin * unit, (begin + random.choice([1, 2, 5, 17])) * unit

    for step in range(40):
        target = table if step < 25 else draft
        lease_id, wanted, (begin, end) = random.randrange(1, 20), random.choice(ROLES), window()
        model.leases.pop(lease_id, None)
        target.remove(lease_id)
        places = [(each.id, model.places_on(each, wanted, begin, end)) for each in random.sample(HOSTS, 2)]
        if placement := tuple(Share(0, random.randint(1, most), 1 << id_) for id_, most in places if most):
            lease = Lease(lease_id, immediate(vms=wanted), 0, slot=Slot(begin, begin, end, end, placement))
            model.leases[lease_id] = lease
            target.put(make_allocation(inventory, lease, lease.slot))

    by_step = {each: [model.places(each, n * unit, n * unit + 1) for n in range(3 * STEPS)] for each in ROLES}
    for _ in range(30):
        wanted, (begin, end), count = random.choice(ROLES), window(), random.randint(1, 6)
        shape, places = inventory.shape(wanted.size, wanted.tags), by_step[wanted]
        allocations = draft.overlapping(begin, end)
        overlapping = [x.id for x in model.leases.values() if x.slot.begin < end and x.slot.end > begin]
        assert sorted(allocation.lease.id for allocation in allocations) == sorted(overlapping)
        assert draft.room(allocations, begin).places(shape) == model.places(wanted, begin, end)
        assert draft.room_at(begin).places(shape) == places[begin // unit]

        short = [time for time in range(begin, end, unit) if places[time // unit] < count]
        assert draft.reach(((shape, count),), begin, end) == min(short, default=end)

        steps = (end - begin) // unit
        open_from = (n * unit for n in range(begin // unit, 2 * STEPS) if min(places[n : n + steps]) >= count)
        assert next(draft.openings(((shape, count),), begin, end - begin), None) == next(open_from, None)


@pytest.mark.parametrize("seed", range(20))
def test_host_sets_agree_with_lists(seed):
    random = Random(seed)
    ids = sorted(random.sample(range(1, 300), random.randrange(200)))
    hosts = host_set(ids)
    assert host_ids(hosts) == ids
    assert all(run.stop not in ids and run.start - 1 not in ids for run in host_ranges(hosts))
    assert [host_ids(first_hosts(hosts, n)) for n in range(len(ids) + 2)] == [
        ids[:n] for n in range(len(ids) + 2)
    ]


def test_the_next_beginning_is_found_among_slots_of_any_length():
    inventory, table = Inventory(HOSTS), SlotTable()
    for lease_id, (begin, end) in enumerate([(10, 11), (20, 10**6), (30, 31)]):
        table.put(
            make_allocation(inventory, Lease(lease_id, immediate(), 0), Slot(begin, begin, end, end, ()))
        )
    assert [table.next_beginning(after) for after in (9, 10, 20, 30)] == [10, 20, 30, None]
