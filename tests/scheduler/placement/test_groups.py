from itertools import product
from random import Random

import pytest

from haizea_rm.model.errors import ConflictError
from tests.support.pool import HOUR, Pool, best_effort, host, immediate, role


def test_roles_that_fit_alone_but_not_together_are_refused():
    with pytest.raises(ConflictError, match=r"its roles \(a, b\) each fit alone, but not together"):
        Pool(3).submit(best_effort(vms=[role(2, "a"), role(2, "b")]))


@pytest.mark.parametrize("seed", range(60))
def test_a_group_fits_exactly_when_some_assignment_of_its_vms_does(seed):
    random = Random(seed)
    hosts = [host(random.choice([2, 3, 5]), 9999, random.sample("abc", 2)) for _ in range(3)]
    roles = [
        role(random.randint(1, 2), name, [random.choice("abc")], cpu=random.randint(1, 2)) for name in "xyz"
    ]
    vms = [each for each in roles for _ in range(each.count)]

    def works(places):
        return all(vm.tags <= hosts[place].tags for vm, place in zip(vms, places, strict=True)) and all(
            sum(vm.size.cpu for vm, place in zip(vms, places, strict=True) if place == n) <= each.capacity.cpu
            for n, each in enumerate(hosts)
        )

    pool, request = Pool(hosts), immediate(vms=roles)
    assert pool.check(request).fits == any(map(works, product(range(3), repeat=len(vms))))
    if pool.check(request).fits:
        assert works([host_id - 1 for host_id in pool.hosts_of(pool.submit(request))])


def test_large_roles_with_overlapping_tags_are_matched():
    pool = Pool([host(tags=tags) for tags in ("ab", "ac", "bc") for _ in range(100)])
    group = pool.submit(immediate(vms=[role(100, "a", "a"), role(50, "b", "b"), role(150, "c", "c")]))
    assert len(set(pool.hosts_of(group))) == 300


def test_a_tight_packing_of_mixed_sizes_is_found():
    roles = [role(count, f"of{cpu}", cpu=cpu) for count, cpu in [(1, 5), (2, 4), (1, 3), (2, 2)]]
    assert Pool([host(10, 9999)] * 2).check(immediate(vms=roles)).fits


def test_a_waiting_group_holds_nothing_idle_and_is_not_starved():
    pool = Pool([host(), host(), host(tags=["big"])])
    pool.submit(immediate(HOUR, role(tags=["big"])))
    group = pool.submit(best_effort(vms=[role(2, "worker"), role(1, "head", ["big"])]))
    small = [pool.submit(best_effort(25 * 60, preemptible=False)) for _ in range(12)]
    assert [pool.state(each) for each in small[:3]] == ["Active", "Active", "Queued"]
    assert "for role head" in pool.reason(group)
    pool.run_until("10:00")
    assert (pool.state(group), pool.hosts_of(group)) == ("Active", [1, 2, 3])
