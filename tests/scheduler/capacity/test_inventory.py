"""What a host has for leases, once what was found on it is allowed for."""

import pytest

from haizea_rm.model.advice import Advice, Filtered
from haizea_rm.model.hosts import host_set
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.events import LentCapacity, RoomFound
from haizea_rm.model.placement import Share, Vm
from haizea_rm.model.resources import MAX_AMOUNT
from haizea_rm.model.states import State
from haizea_rm.scheduler.capacity.free_capacity import idle_room
from haizea_rm.scheduler.capacity.inventory import Inventory
from tests.support.pool import Pool, best_effort, host, size


def places(inventory, **amounts):
    return idle_room(inventory).places(inventory.shape(size(**amounts), frozenset(), True))


def found_on(only_host, found):
    return Inventory(Pool([only_host]).hosts, rooms={1: found})


@pytest.mark.parametrize(
    ("found", "bookable", "usable"),
    [
        (RoomFound(1, kept=100, images=30), 870, 900),
        (RoomFound(1, kept=100, images=30, disk=880), 870, 880),
        (RoomFound(1, disk=0), 0, 0),
        (RoomFound(1, kept=5000), -1, -1),
    ],
)
def test_kept_disks_take_room_from_all_leases_and_images_only_from_new_ones(found, bookable, usable):
    inventory = found_on(host(disk=1000), found)
    assert (inventory.bookable_disk(1), inventory.usable_disk(1)) == (bookable, usable)


@pytest.mark.parametrize(
    ("strays", "fitting"), [(size(1, 0), 300), (size(0, 300), 100), (size(5, 0), 0), (size(0, 500), 0)]
)
def test_vms_that_are_set_aside_take_cores_and_memory(strays, fitting):
    assert places(found_on(host(4, 400), RoomFound(1, strays)), cpu=0.01, mem=1) == fitting


def test_a_disk_that_no_host_declares_is_counted_once_one_runs_out():
    inventory = Inventory(Pool(2).hosts, rooms={1: RoomFound(1, disk=-1)})
    assert (inventory.with_disk, places(inventory)) == (host_set([1, 2]), 1)
    assert inventory.bookable_disk(2) == MAX_AMOUNT


def test_a_host_that_lends_has_only_what_it_has_lent():
    hosts = Pool([host(4, 4096)._replace(lends=True)] * 2).hosts
    assert places(Inventory(hosts, {1: LentCapacity(1, size(3, 4096))})) == 3


@pytest.mark.parametrize(
    ("state", "unfit", "hosts"),
    [
        (State.SUSPENDED_QUEUED, [], [1, 2]),
        (State.SUSPENDED_QUEUED, [1, 2], [1]),
        (State.QUEUED, [], [1, 2, 3]),
    ],
)
def test_only_saved_vms_are_tied_to_their_platform(state, unfit, hosts):
    inventory = Inventory(Pool([host(), host(), host()._replace(platform="arm")]).hosts)
    lease = Lease(1, best_effort(), 0, state, vms=(Vm(1, 0, 1),), unfit=host_set(unfit))
    assert [shape.hosts for shape, _ in inventory.need_of(lease)] == [host_set(hosts)]


def test_a_host_with_a_special_resource_is_taken_last():
    pool = Pool([host(gpu=1), host()])
    assert pool.hosts_of(pool.submit(best_effort())) == [2]


def test_vms_take_their_share_of_a_filters_cap():
    inventory = Inventory(Pool([host(8, 8192)]).hosts)
    request = best_effort(advice=Advice((Filtered("few", host_set([1]), 2),)))
    lacking = [
        idle_room(inventory).lacking(inventory.usage(request, (Share(0, vms, 1 << 1),))) for vms in (2, 3)
    ]
    assert lacking == [0, host_set([1])]
