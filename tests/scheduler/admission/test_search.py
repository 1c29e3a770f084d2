"""Finding the first start at which a promise has its hosts and its image."""

import pytest

from haizea_rm.model.messages.events import ImagesFound
from tests.support.pool import HOUR, Pool, at, best_effort, by_deadline, host, immediate, reservation, role

G = 1024
IMAGE = {"vms": role(image="a"), "image_size": 6000}  # it takes ten minutes to send


@pytest.mark.parametrize(("deadline", "fits"), [("12:01:00", True), ("12:00:59", False)])
def test_the_boot_before_a_deadline_lease_must_fit_too(deadline, fits):
    pool = Pool(1, boot=60)
    pool.submit(reservation("10:00"))
    assert pool.check(by_deadline("10:00", deadline)).fits == fits


def test_the_earliest_start_allows_for_the_image_and_then_the_boot():
    pool = Pool(1, transfers=True, boot=60)
    assert pool.check(reservation("09:05", **IMAGE)).alternatives[0].start == at("09:11")


def test_a_promise_that_is_on_time_only_where_its_image_is_stays_there():
    pool = Pool([host(tags="x"), host()], transfers=True, cache=6000)
    pool.do(ImagesFound(1, {"a": 6000}))
    booking = pool.submit(reservation("09:05", **IMAGE))
    assert pool.hosts_of(booking) == [1]
    assert not pool.check(reservation("09:05", vms=role(tags="x"))).fits


@pytest.mark.parametrize(("second", "fits"), [("09:20:00", True), ("09:19:59", False)])
def test_the_images_of_a_series_take_turns(second, fits):
    pool = Pool(2, transfers=True)
    series = [reservation(start, **IMAGE) for start in ("09:10", second)]
    assert pool.scheduler.check_series(series, pool.now).fits == fits


def test_a_date_of_a_series_whose_host_has_the_image_takes_no_turn():
    pool = Pool(2, transfers=True, cache=6000)
    pool.do(ImagesFound(1, {"a": 6000}))
    series = [reservation(start, **IMAGE) for start in ("09:05", "09:10")]
    assert pool.scheduler.check_series(series, pool.now).fits


def test_an_immediate_lease_waits_for_vms_that_have_just_begun_to_shut_down():
    pool = Pool(1, shutdown=30)
    pool.submit(immediate())
    pool.run_until("10:00")
    assert pool.planned_start(pool.submit(immediate())) == "10:00:30"


def test_the_earliest_start_is_when_work_is_saved_if_the_disk_has_room_and_else_when_it_ends():
    def earliest(disk):
        pool = Pool([host(disk=10 * G)])
        pool.submit(best_effort(HOUR, role(disk=4 * G)))
        return pool.check(reservation("09:00", vms=role(disk=disk))).alternatives[0].start

    assert (earliest(5 * G), earliest(5 * G + 1)) == (at("09:00:21"), at("10:00"))
