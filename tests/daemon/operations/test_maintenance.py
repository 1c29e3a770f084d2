"""Maintenance that overlaps, repeats, has an end, or takes all hosts."""

import pytest

from tests.support.faults import fault
from tests.support.site import at

DAILY = {"hosts": "h1", "start": at("10:00"), "end": at("11:30"), "repeat": "FREQ=DAILY;COUNT=3"}


def day(number, time):
    return f"2027-03-0{number}T{time}:00+00:00"


def test_a_power_cut_during_a_repair_outlasts_it(make_site):
    site = make_site(hosts=[{"name": "h[1-4]", "cpu": 1, "memory": 1024}])

    def free():
        entries = site.rpc.get_availability({"to": day(9, "00:00")})
        return [(entry["starts_at"], entry["numnodes"]) for entry in entries]

    repair = site.rpc.create_maintenance({"hosts": "h1", "start": "now", "duration": "7d"})
    cut = site.rpc.create_maintenance({"hosts": "all", "start": day(2, "12:00"), "end": day(2, "16:00")})
    assert site.lease(cut)["hosts"] == ["h1", "h2", "h3", "h4"]
    assert free() == [(day(1, "09:00"), 3), (day(2, "12:00"), 0), (day(2, "16:00"), 3), (day(8, "09:00"), 4)]
    site.rpc.update_lease(repair, {"duration": "1d"})
    site.restart()
    assert free() == [(day(1, "09:00"), 3), (day(2, "09:00"), 4), (day(2, "12:00"), 0), (day(2, "16:00"), 4)]
    with fault(409, f"lease {cut}"):
        site.book("+28h")


def test_a_series_is_checked_booked_and_cancelled(site):
    starts = [day(number, "10:00") for number in (1, 2, 3)]
    assert site.rpc.check_maintenance(DAILY)["occurrences"] == starts
    series = site.rpc.create_maintenance(DAILY)
    assert site.rpc.get_leases({"series": series, "keys": ["type", "hosts", "ends_at"]}) == [
        {"type": "MT", "hosts": ["h1"], "ends_at": day(number, "11:30")} for number in (1, 2, 3)
    ]
    site.rpc.cancel_lease(2)
    assert site.rpc.cancel_series(series) == [1, 3]


def test_a_series_is_refused_with_the_dates_that_clash(site):
    promise = site.book("+50h", numnodes=2)
    assert site.rpc.check_maintenance(DAILY)["blockers"] == [promise]
    with fault(409, "1 of its 3 dates: 2027-03-03 10:00"):
        site.rpc.create_maintenance(DAILY)


@pytest.mark.parametrize(
    ("names", "given", "taken"),
    [
        ("h[1-2]", " All ", ["h1", "h2"]),
        ("h[1-2]", ["h1", "all"], ["h1", "h2"]),
        ("all,h1", "all", ["all"]),
    ],
)
def test_all_is_every_host_unless_one_has_that_name(make_site, names, given, taken):
    site = make_site(hosts=[{"name": names, "cpu": 1, "memory": 1024}])
    assert site.lease(site.rpc.create_maintenance(DAILY | {"hosts": given}))["hosts"] == taken


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"duration": "1h"}, 400, "end: cannot be combined with duration"),
        ({"end": at("09:30")}, 400, "end: .* is not after the start"),
        ({"repeat": "FREQ=DAILY"}, 400, "repeat: "),
        ({"earliest": True}, 400, "earliest: unknown key"),
        ({"hosts": "all,h3"}, 404, "no host 'h3'"),
    ],
)
def test_bad_input_is_named(site, fields, code, cause):
    with fault(code, cause):
        site.rpc.create_maintenance(DAILY | fields)
