"""Faults that users of similar systems met when they changed or repeated bookings."""

from datetime import UTC, datetime

import pytest

from tests.support.faults import fault
from tests.support.site import at

ONE_HOST = [{"name": "h1", "cpu": 1, "memory": 1024}]


def utc(moment):
    return datetime.fromisoformat(moment).astimezone(UTC).strftime("%m-%d %H:%M")


def test_case_i_time_that_is_given_back_can_be_booked_at_once(make_site):
    site = make_site(hosts=ONE_HOST)
    first = site.book("09:00", "8h")
    site.run_until("10:00")
    assert site.rpc.update_lease(first, {"end": at("12:00")})["ends_at"] == at("12:00")
    assert site.rpc.get_availability({"to": at("17:00")}) == [
        {"starts_at": at("10:00"), "ends_at": at("12:00"), "numnodes": 0},
        {"starts_at": at("12:00"), "ends_at": at("17:00"), "numnodes": 1},
    ]
    second = site.book("12:00", "2h")
    site.run_until("12:00")
    assert site.states(first, second) == ["Done", "Active"]


def test_case_j_a_refused_extension_leaves_no_gap_for_waiting_work(site):
    first, second = site.book("10:00", "2h", numnodes=2), site.book("12:00", numnodes=2)
    site.run_until("10:00")
    waiting = site.book("best_effort", "30m")
    site.run_until("11:00")
    before = site.rpc.get_leases()
    with fault(409, f"[Ll]ease {second}"):
        site.rpc.update_lease(first, {"extend": "30m"})
    assert site.rpc.get_leases() == before
    site.run_until("13:30")
    assert [site.span(lease) for lease in (first, second, waiting)] == [
        (at("10:00"), at("12:00")),
        (at("12:00"), at("13:00")),
        (at("13:00"), at("13:30")),
    ]


def test_case_k_no_edit_reverses_an_interval(make_site):
    site = make_site(hosts=ONE_HOST)
    lease = site.book("14:00")
    site.run_until("10:00")
    with fault(400, "end: .*13:00.* is not after the start, .*14:00"):
        site.rpc.update_lease(lease, {"end": at("13:00")})
    assert site.span(lease) == (at("14:00"), at("15:00"))
    site.rpc.update_lease(lease, {"start": at("16:00")})
    site.restart("15:59")
    site.run_until("17:00")
    assert (site.states(lease), site.span(lease)) == (["Done"], (at("16:00"), at("17:00")))


def test_case_m_a_night_on_which_the_clocks_change(make_site):
    site = make_site(hosts=ONE_HOST, timezone="Europe/Paris")
    lease = site.rpc.create_lease({"start": "2027-10-31 01:30", "end": "2027-10-31 03:30"})
    assert site.lease(lease)["duration_req"] == 3 * 3600
    assert list(map(utc, site.span(lease))) == ["10-30 23:30", "10-31 02:30"]
    for start, cause in ("2027-10-31 02:30", "occurs twice"), ("2027-03-28 02:30", "does not exist"):
        with fault(400, f"start: .*{cause}"):
            site.rpc.create_lease({"start": start, "duration": "1h"})
        with fault(400, f"start: .*{cause}"):
            site.rpc.update_lease(lease, {"start": start})


def test_case_n_a_weekly_class_keeps_its_local_time(make_site):
    site = make_site(timezone="Europe/Paris")
    request = {"start": "2027-03-22 09:00", "duration": "2h", "numnodes": 2}
    site.rpc.create_lease(request | {"repeat": "FREQ=WEEKLY;COUNT=3"})
    starts = [lease["starts_at"] for lease in site.rpc.get_leases()]
    assert list(map(utc, starts)) == ["03-22 08:00", "03-29 07:00", "04-05 07:00"]
    assert starts[2] == site.lease(3)["starts_at"] == "2027-04-05T09:00:00+02:00"
    assert site.lease(3)["timezone"] == "Europe/Paris"
    with fault(409, "[Ll]ease 3"):
        site.rpc.create_lease({"start": "2027-04-05 10:30", "duration": "1h"})


@pytest.mark.parametrize(
    ("duration", "code", "cause"),
    [
        ("5h", 403, "max_duration is 4h"),
        ("unlimited", 403, "max_duration is 4h"),
        (0, 400, "duration"),
        ("", 400, "duration"),
        (None, 400, "duration"),
    ],
)
def test_case_o_no_way_round_the_longest_duration(make_site, duration, code, cause):
    site = make_site(quotas={"default": {"max_duration": "4h"}})
    with fault(code, cause):
        site.book("now", duration)
    with fault(code, cause):
        site.rpc.create_lease("now", duration, False, 1, 1, 1024, "", 0)
    lease = site.book("now", "3h")
    with fault(403, "max_duration is 4h, and the lease would last 5h"):
        site.rpc.update_lease(lease, {"extend": "2h"})
    assert site.span(lease) == (at("09:00"), at("12:00"))
