"""Growing and shrinking a running lease."""

from copy import deepcopy

import pytest

from haizea_rm.model.errors import ConflictError
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.messages.events import TransferEnded, VmCameUp, VmEnded
from haizea_rm.model.settings.scheduling import Suspension
from tests.support.pool import HOUR, Pool, at, best_effort, clock_time, host, immediate, reservation, role


def ids(pool, lease_id):
    return [vm.id for vm in pool[lease_id].vms]


def starts(pool, lease_id):
    return [
        (clock_time(time), [vm.id for vm in action.vms])
        for time, action in pool.actions
        if (action.lease_id, action.kind) == (lease_id, ActionKind.START)
    ]


def seconds_run(pool, lease_id, vm_id):
    past = pool[lease_id].past
    return sum(phase.end - phase.start for phase in past if vm_id in [vm.id for vm in phase.vms])


@pytest.fixture
def preempting():
    """Lease 1 has grown at 09:10 onto the host of lease 2, which takes 21 s to save."""

    def make(delay=0):
        pool = Pool(2)
        pool.submit(immediate())
        pool.delays[pool.submit(best_effort(4 * HOUR)), "suspend"] = delay
        pool.run_until("09:10")
        pool.update(1, vms=2)
        return pool

    return make


@pytest.mark.parametrize(("delay", "start"), [(0, "09:10:21"), (60, "09:11:21")])
def test_a_new_vm_starts_only_when_the_work_in_its_place_is_saved(preempting, delay, start):
    pool = preempting(delay)
    pool.restart()
    pool.run_until("20:00")
    assert starts(pool, 1) == [("09:00:00", [1]), (start, [2])]
    assert (seconds_run(pool, 1, 2), pool[2].worked) == (at("10:00") - at(start), 4 * HOUR)


def test_a_host_that_is_being_vacated_for_a_new_vm_is_not_on_offer(preempting):
    pool = preempting()
    spans = pool.scheduler.availability(role(), pool.now, at("10:00"), None, pool.now)
    assert {span.numnodes for span in spans} == {0}


def test_a_growth_that_waits_can_be_taken_back_but_not_added_to(preempting):
    pool = preempting()
    with pytest.raises(ConflictError, match="still starting new VMs"):
        pool.update(1, vms=3)
    pool.update(1, vms=1)
    pool.run_until("09:15")
    assert (starts(pool, 1), pool.state(2)) == ([("09:00:00", [1])], "Active")


@pytest.mark.parametrize("host_state", ["down", "draining"])
def test_no_new_vm_starts_on_a_host_that_has_been_taken_out(preempting, host_state):
    pool = preempting()
    pool.set_host(2, host_state)
    pool.run_until("09:15")
    assert (pool.state(1), ids(pool, 1), pool[1].request.numnodes) == ("Active", [1], 1)
    assert pool[1].reason.startswith("it could not grow: ")


def test_best_effort_work_preempts_nothing():
    pool = Pool(2)
    pool.submit(best_effort())
    pool.submit(best_effort())
    with pytest.raises(ConflictError, match=r"In the way: lease 2\. The most that would fit is 1 VM\."):
        pool.update(1, vms=2)


def test_a_promise_moves_aside_but_is_never_broken():
    pool = Pool(3)
    pool.submit(immediate())
    later = pool.submit(reservation("09:30"))
    before = deepcopy(pool.leases)
    with pytest.raises(ConflictError, match=r"In the way: lease 2\. The most that would fit is 2 VMs\."):
        pool.update(1, vms=3, duration=2 * HOUR)
    assert pool.leases == before
    pool.update(1, vms=2, duration=2 * HOUR)
    pool.run_until("12:00")
    assert (pool.times(later, "Active"), seconds_run(pool, 1, 2)) == (["09:30:00"], 2 * HOUR)


@pytest.mark.parametrize("arrives", [True, False])
def test_a_new_vm_waits_for_its_image(arrives):
    pool = Pool(2, transfers=True, network_rate=10)
    pool.submit(immediate(vms=role(image="a"), image_size=600))
    pool.run_until("09:10")
    pool.update(1, vms=2)
    assert pool.transfers[1:] == [("09:10:00", "a", [2])]
    if not arrives:
        pool.do(TransferEnded(pool.sending.pop()[1], "it broke"))
    pool.run_until("09:20")
    assert (pool.state(1), starts(pool, 1)[1:]) == ("Active", [("09:11:00", [2])] * arrives)


def test_a_new_vm_that_hangs_holds_up_no_suspension():
    pool = Pool(2)
    pool.submit(best_effort(4 * HOUR))
    pool.delays[1, "start"] = None
    pool.update(1, vms=2)
    booking = pool.submit(reservation("10:00", vms=2))
    pool.run_until("20:00")
    assert (pool.times(booking, "Active"), pool[1].worked) == (["10:00:00"], 4 * HOUR)


def test_work_that_is_to_be_suspended_stops_in_time_to_save_its_new_vm_too():
    pool = Pool([host(2, 2048)])
    booking = pool.submit(reservation("10:00", vms=2))
    work = pool.submit(best_effort(4 * HOUR))
    pool.update(work, vms=2)
    pool.run_until("11:30")
    assert (pool.times(booking, "Active"), ids(pool, work)) == (["10:00:00"], [1, 2])


def test_work_that_is_to_be_suspended_does_not_grow_out_of_that():
    pool = Pool(2, suspension=Suspension.SERIAL_ONLY)
    pool.submit(reservation("10:00", vms=2))
    with pytest.raises(ConflictError, match="only a lease of 1 VM is suspended"):
        pool.update(pool.submit(best_effort(4 * HOUR)), vms=2)


def test_a_new_vm_that_crashes_as_it_boots_ends_no_essential_one():
    pool = Pool(2, boot=30)
    pool.submit(immediate(vms=role()._replace(essential=True)))
    pool.run_until("09:10")
    pool.update(1, vms=2)
    pool.do(VmEnded(1, 2, "it panicked"))
    pool.run_until("09:20")
    assert (pool.state(1), ids(pool, 1)) == ("Active", [1])


def test_vms_that_ended_by_themselves_are_not_counted_and_their_ids_not_used_again():
    pool = Pool(3)
    pool.submit(immediate(vms=3))
    pool.do(VmEnded(1, 1))
    pool.do(VmEnded(1, 3))
    pool.update(1, vms=2)
    assert ids(pool, 1) == [2, 4]


def test_a_new_vm_that_came_up_unheard_is_counted_from_then():
    pool = Pool(2)
    pool.submit(immediate())
    pool.delays[1, "start"] = 600
    pool.update(1, vms=2)
    pool.run_until("09:09:59")
    pool.do(VmCameUp(1, 2, 299))
    pool.run_until("11:00")
    assert (seconds_run(pool, 1, 1), seconds_run(pool, 1, 2)) == (HOUR, HOUR - 301)


@pytest.mark.parametrize("step", [-300, 300])
def test_a_step_of_the_clock_changes_no_bill(step):
    pool = Pool(2)
    pool.submit(immediate())
    pool.run_until("09:10")
    pool.update(1, vms=2)
    pool.run_until("09:20")
    pool.step_clock(step)
    pool.run_until("11:00")
    assert (seconds_run(pool, 1, 1), seconds_run(pool, 1, 2)) == (HOUR, HOUR - 600)


def test_suspended_work_keeps_its_size(preempting):
    pool = preempting()
    pool.run_until("09:20")
    with pytest.raises(ConflictError, match="numnodes can change once it runs"):
        pool.update(2, vms=2)
