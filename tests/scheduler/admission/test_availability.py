from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizea_rm.model.advice import Advice, Filtered
from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.model.hosts import host_set
from tests.support.examples import examples
from tests.support.pool import HOUR, Pool, at, best_effort, host, reservation, role

SIZES = [{}, {"cpu": 2}, {"tags": ["fast"]}, {"mem": 2048}]
minutes = st.integers(1, 40).map(lambda count: count * 60)
bookings = st.lists(
    st.tuples(
        st.sampled_from(["reserve", "reserve", "batch", "firm"]),
        minutes,
        minutes,
        st.integers(1, 3),
        st.sampled_from(SIZES),
    ),
    max_size=14,
)
overheads = st.fixed_dictionaries({"boot": st.sampled_from([0, 60]), "shutdown": st.sampled_from([0, 45])})
steps = st.sampled_from([None, None, 420])


def free(pool, wanted, step=None, hours=2):
    return pool.scheduler.availability(wanted, pool.now, pool.now + hours * HOUR, step, pool.now)


def fill(pool, bookings):
    for kind, notice, duration, count, size in bookings:
        vms = role(count, **size)
        with suppress(ConflictError):
            if kind == "reserve":
                pool.submit(reservation(pool.now + notice, duration, vms))
            else:
                pool.submit(best_effort(duration, vms, preemptible=kind == "batch"))


def fits(pool, start, end, count, **size):
    return pool.check(reservation(start, end - start, role(count, **size))).fits


@examples(40)
@given(bookings=bookings, overheads=overheads, step=steps)
def test_on_whole_hosts_what_is_shown_can_be_booked_and_one_more_cannot(bookings, overheads, step):
    pool = Pool(5, **overheads)
    fill(pool, [(*booking[:4], {}) for booking in bookings])
    entries = free(pool, role(), step)
    assert (entries[0].start, entries[-1].end) == (pool.now, pool.now + 2 * HOUR)
    assert all(before.end == after.start for before, after in pairwise(entries))
    for first in range(len(entries)):
        span = entries[first : first + 3]
        for run in (span[:1], span):
            count = min(entry.numnodes for entry in run)
            assert not count or fits(pool, run[0].start, run[-1].end, count)
            assert not fits(pool, run[0].start, run[-1].end, count + 1)


@examples(40)
@given(bookings=bookings, overheads=overheads, step=steps, size=st.sampled_from(SIZES))
def test_on_mixed_hosts_what_is_shown_can_be_booked(bookings, overheads, step, size):
    pool = Pool([host(), host(2, 2048), host(4, 4096, ["fast"]), host(3, 2048, ["fast"])], **overheads)
    fill(pool, bookings)
    for start, end, count in free(pool, role(**size), step):
        assert not count or fits(pool, start, end, count, **size)


def test_preemptible_work_counts_only_until_it_could_be_saved():
    pool = Pool(2)
    pool.submit(best_effort(8 * HOUR, 2))
    pool.submit(reservation("10:00", 1800))
    times = [at(time) for time in ("09:00", "09:00:21", "10:00", "10:30", "11:00")]
    assert free(pool, role()) == [
        (*span, count) for span, count in zip(pairwise(times), [0, 2, 1, 2], strict=True)
    ]


def test_too_many_steps_are_refused():
    with pytest.raises(InputError, match="longer step"):
        free(Pool(1), role(), step=1, hours=1000)


def test_each_step_shows_its_fewest_with_boot_and_shutdown_allowed_for():
    pool = Pool(3, boot=60, shutdown=30)
    pool.submit(reservation("09:41:29", 60))  # its boot begins a second before a shutdown after 09:40 ends
    pool.submit(reservation("10:21:30", 600, 2))
    entries = free(pool, role(), step=1200)
    assert [entry.start for entry in entries] == list(range(at("09:00"), at("11:00"), 1200))
    assert [entry.numnodes for entry in entries] == [0, 2, 2, 3, 1, 3]


def test_times_with_the_same_number_are_one_entry():
    pool = Pool(2)
    pool.submit(reservation("09:00"))
    pool.submit(reservation("10:00"))
    assert free(pool, role()) == [(at("09:00"), at("11:00"), 1)]


def test_places_count_only_if_the_same_hosts_have_them_throughout():
    pool = Pool([host(tags="a"), host(tags="b"), host()])
    pool.submit(reservation("09:00", vms=role(tags="a")))
    pool.submit(reservation("10:00", vms=role(tags="b")))
    assert [entry.numnodes for entry in free(pool, role(), step=HOUR)] == [2, 2]
    assert [entry.numnodes for entry in free(pool, role(), step=2 * HOUR)] == [1]


def test_a_host_that_only_lends_is_not_shown():
    pool = Pool([host(), host()._replace(lends=True)])
    pool.lend(2, 1)
    assert [entry.numnodes for entry in free(pool, role())] == [1]


def test_the_limit_on_steps_counts_from_the_beginning_asked():
    assert len(free(Pool(1, now="9000:00"), role(), step=600)) == 12


def test_too_many_changes_are_refused_with_the_time_that_was_reached(monkeypatch):
    monkeypatch.setattr("haizea_rm.scheduler.admission.availability.MAX_CHANGES", 3)
    pool = Pool(1)
    for start in ("09:10", "09:30"):
        pool.submit(reservation(start, 600))
    with pytest.raises(InputError, match="over 3 times by 09:20:00; ask for less time"):
        free(pool, role())


def test_an_entry_ends_in_time_for_a_shutdown_and_the_next_boot():
    pool = Pool(1, boot=60, shutdown=30)
    pool.submit(reservation("10:00"))
    assert free(pool, role())[1] == (at("09:01"), at("09:58:30"), 1)


def test_hosts_that_a_filter_rules_out_make_no_entries():
    pool, advice = Pool([host(), host(tags="x")]), Advice((Filtered("near", host_set([1])),))
    pool.submit(reservation("10:00", vms=role(tags="x")))
    entries = pool.scheduler.availability(role(), at("09:00"), at("11:00"), None, pool.now, advice)
    assert entries == [(at("09:00"), at("11:00"), 1)]
