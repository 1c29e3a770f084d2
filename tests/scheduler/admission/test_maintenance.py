"""Maintenance windows that overlap each other."""

from itertools import takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizea_rm.model.errors import ConflictError
from haizea_rm.model.hosts import host_set
from haizea_rm.model.placement import Share
from haizea_rm.model.request import maintenance
from haizea_rm.scheduler.invariants import broken_invariants
from tests.support.examples import examples
from tests.support.pool import HOUR, Pool, at, best_effort, host, immediate, reservation, role


def window(hosts, start, hours):
    return maintenance(host_set(hosts), at(start), hours * HOUR)


@pytest.mark.parametrize(("cancelled", "start"), [(None, "13:00:00"), (1, "13:00:00"), (2, "12:00:00")])
def test_work_waits_for_the_last_window_that_is_left(cancelled, start):
    pool = Pool(1)
    pool.submit(window([1], "09:00", 3))
    pool.submit(window([1], "10:00", 3))
    work = pool.submit(best_effort())
    pool.run_until("11:00")
    assert [pool.state(1), pool.state(2)] == ["Active", "Active"]
    if cancelled:
        pool.cancel(cancelled)
    pool.restart()
    pool.run_until("15:00")
    assert pool.times(work, "Active") == [start]


def test_a_window_is_extended_and_moved_into_another():
    pool = Pool(1)
    running, later = pool.submit(window([1], "09:00", 1)), pool.submit(window([1], "12:00", 2))
    pool.run_until("09:30")
    pool.update(running, duration=4 * HOUR)
    pool.update(later, start=at("10:00"))
    assert not pool.check(reservation("12:00")).fits
    assert pool.check(reservation("13:00")).fits


def test_a_second_window_clears_its_other_hosts_and_is_refused_only_for_promises():
    pool = Pool(3)
    pool.submit(window([1], "09:00", 8))
    batch, booking = pool.submit(best_effort(8 * HOUR)), pool.submit(reservation("10:30"))
    assert pool.check(window([1, 2, 3], "10:00", 2)).blockers == (booking,)
    pool.submit(window([1, 3], "10:00", 2))
    pool.run_until("10:30")
    assert (pool.state(batch), pool.hosts_of(booking)) == ("Suspended-Queued", [2])


def test_a_series_of_windows_is_booked_whole_or_not_at_all():
    pool = Pool(1)
    booking = pool.submit(reservation("12:00"))
    series = [window([1], start, 1) for start in ("10:00", "10:30", "12:00")]
    with pytest.raises(ConflictError, match="1 of its 3 dates: 12:00"):
        pool.submit_series(series)
    assert list(pool.leases) == [booking]


@pytest.mark.parametrize("windows", [1, 2])
def test_promises_are_repacked_beside_a_host_that_is_in_several_windows(windows):
    pool = Pool([host(4, 4096), host(2, 4096), host(4, 4096)])
    for _ in range(windows):
        pool.submit(window([3], "09:00", 8))
    first, small = (pool.submit(reservation("10:00", vms=[role(cpu=2)])) for _ in range(2))
    pool.cancel(first)
    assert pool.hosts_of(small) == [1]
    large = pool.submit(reservation("10:00", vms=[role(cpu=4)]))
    assert (pool.hosts_of(small), pool.hosts_of(large)) == ([2], [1])


@examples(40)
@given(st.lists(st.tuples(st.integers(1, 7), st.integers(0, 5), st.integers(1, 4)), min_size=2, max_size=5))
def test_the_hosts_that_are_free_are_those_in_no_window(windows):
    pool, first = Pool(3), at("10:00")
    for hosts, hour, hours in windows:
        pool.submit(maintenance(hosts << 1, first + hour * HOUR, hours * HOUR))
    expected = [
        sum(
            not any(hosts & bit and since <= hour < since + hours for hosts, since, hours in windows)
            for bit in (1, 2, 4)
        )
        for hour in range(10)
    ]
    free = pool.scheduler.availability(role(), first, first + 10 * HOUR, HOUR, pool.now)
    assert [entry.numnodes for entry in free] == expected
    # Availability also tries a placement, which would hide a timeline that opens a host too soon.
    timeline = pool.scheduler._state.draft(overdue_by=0).timeline(first)
    for time, room in takewhile(lambda step: step[0] < first + 10 * HOUR, timeline):
        assert room.open.bit_count() == expected[(time - first) // HOUR]


def test_the_invariants_report_a_vm_on_a_host_under_maintenance():
    pool = Pool(2)
    pool.submit(window([1], "09:00", 2))
    pool.submit(window([1], "09:00", 3))
    running = pool.submit(immediate())
    pool.run_until("09:00")
    pool[running].slot = pool[running].slot._replace(placement=(Share(0, 1, host_set([1])),))
    faults = broken_invariants(pool.scheduler)
    assert "h1 is used during its maintenance" in faults
    assert f"h1 has VMs planned during its maintenance at {at('09:00')}" in faults
