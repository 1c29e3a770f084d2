"""Promises go first in the queue of image transfers."""

from tests.scheduler.images.test_images import TEN_MINUTES, best_effort, reservation, site
from tests.support import pool as support
from tests.support.pool import HOUR, at, role


def sent(pool):
    return [(time, image) for time, image, _ in pool.transfers]


def test_a_reservation_is_not_refused_for_best_effort_copies_that_have_yet_to_be_sent():
    pool = site(5, multicast=False)
    batch = pool.submit(best_effort("a", 4))
    booking = pool.submit(reservation("09:25", "b"))
    pool.run_until("11:00")
    assert sent(pool)[:3] == [("09:00:00", "a"), ("09:10:00", "b"), ("09:20:00", "a")]
    assert pool.times(booking, "Active") == ["09:25:00"]
    assert (pool.times(batch, "Active"), pool.times(batch, "Done")) == (["09:50:00"], ["10:50:00"])


def test_an_immediate_lease_waits_only_for_the_copy_in_flight():
    pool = site(5, multicast=False)
    pool.submit(best_effort("a", 4))
    urgent = pool.submit(support.immediate(HOUR, role(image="b"), image_size=TEN_MINUTES))
    pool.run_until("10:00")
    assert pool.times(urgent, "Active") == ["09:20:00"]


def test_best_effort_copies_that_have_fallen_behind_give_way():
    pool = site(4, multicast=False)
    pool.submit(best_effort("a", 3))
    booking = pool.submit(reservation("09:40", "b"))
    pool.sending = [(at("09:15"), transfer) for _, transfer in pool.sending]
    pool.run_until("10:00")
    assert sent(pool) == [("09:00:00", "a"), ("09:15:00", "a"), ("09:25:00", "b"), ("09:35:00", "a")]
    assert pool.times(booking, "Active") == ["09:40:00"]
