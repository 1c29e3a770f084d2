"""Series, holds, deadlines, the earliest slot and maintenance."""

import pytest

from haizea_rm.store.tables.users import User
from tests.support.faults import fault
from tests.support.site import at

HOURLY = "FREQ=HOURLY;COUNT=3"


def test_a_series_is_booked_once_and_whole(site):
    site.book("11:15", "10m", numnodes=2)
    with fault(409, "1 of its 3 dates: 2027-03-01 11:00"):
        site.book("10:00", "30m", repeat=HOURLY)
    assert [site.book("12:00", repeat=HOURLY, request_id="class") for _ in range(2)] == [2, 2]
    site.book("20:00", repeat=HOURLY)
    assert site.rpc.get_leases({"series": 2, "keys": ["id", "Series"]}) == [
        {"id": lease_id, "series": 2} for lease_id in (2, 3, 4)
    ]
    assert site.rpc.get_leases({"series": 2, "after_id": 2, "limit": 1, "keys": ["id"]}) == [{"id": 3}]
    with fault(400, "keys: .*did you mean 'starts_at'"):
        site.rpc.get_leases({"keys": ["start_at"]})


def test_occurrences_that_overlap_each_need_their_own_vms(site):
    with fault(409, "12:00"):
        site.book("10:00", "3h", repeat=HOURLY)
    site.book("10:00", "2h", repeat=HOURLY)
    assert len(site.rpc.get_leases()) == 3


def test_cancelling_a_series_ends_what_is_left_of_it(site):
    series, other = site.book("now", repeat="FREQ=HOURLY;COUNT=4"), site.book("20:00")
    site.rpc.cancel_lease(3)
    site.run_until("10:30")
    assert site.rpc.cancel_series(series) == [2, 4]
    assert site.states(1, 2, 3, 4, other) == ["Done", "Cancelled", "Cancelled", "Cancelled", "Scheduled"]
    assert [change["what"] for change in site.lease(4)["history"]] == [
        "booked the series",
        "cancelled the series",
    ]
    assert site.rpc.cancel_series(series) == []
    for unknown, text in (2, "lease 2 is of series 1"), (other, "no series 5$"), (0, "no series 0$"):
        with fault(404, text):
            site.rpc.cancel_series(unknown)


def test_a_hold_lapses_unless_it_or_another_of_its_series_is_confirmed(site):
    site.book("12:00", hold="10m", repeat=HOURLY)
    kept, dropped = site.book("20:00", hold="10m"), site.book("20:00", hold="10m")
    assert [site.rpc.confirm_lease(lease) for lease in (2, kept, kept)] == [0, 0, 0]
    site.restart()
    assert [lease["hold_until"] for lease in site.rpc.get_leases()] == [None] * 4 + [at("09:10")]
    site.run_until("09:10")
    assert site.states(1, 2, 3, kept, dropped) == ["Scheduled"] * 4 + ["Cancelled"]
    with fault(409, "lapsed"):
        site.rpc.confirm_lease(dropped)


def test_a_deadline_lease_moves_within_its_window(site):
    due = site.book("10:00", numnodes=2, deadline=at("12:00"))
    site.book("10:00", numnodes=2)
    lease = site.lease(due)
    assert (lease["type"], lease["starts_at"], lease["deadline"]) == ("DL", at("11:00"), at("12:00"))
    site.rpc.update_lease(due, {"deadline": at("13:00"), "duration": "2h"})
    assert site.span(due) == (at("11:00"), at("13:00"))


def test_a_repeated_deadline_keeps_its_local_time(make_site):
    site = make_site(timezone="Europe/Paris")
    night = {"start": "2027-03-26 20:00", "deadline": "2027-03-27 08:00", "duration": "1h"}
    site.rpc.create_lease(night | {"repeat": "FREQ=DAILY;COUNT=2"})
    assert site.lease(2)["deadline"] == "2027-03-28T08:00:00+02:00"


@pytest.mark.parametrize(
    ("fields", "start", "occurrences"),
    [
        ({"start": "now", "earliest": True}, "10:00", []),
        ({"start": at("15:00"), "earliest": "yes"}, "15:00", []),
        ({"start": "now", "deadline": "+5h"}, "10:00", []),
        ({"start": at("11:00"), "repeat": HOURLY}, "11:00", ["11:00", "12:00", "13:00"]),
    ],
)
def test_a_check_tells_the_start_that_booking_gives(site, fields, start, occurrences):
    site.book("now", numnodes=2)
    verdict = site.rpc.check_lease({"duration": "1h"} | fields)
    assert (verdict["fits"], verdict["starts_at"]) == (True, at(start))
    assert verdict["occurrences"] == list(map(at, occurrences))
    assert site.lease(site.rpc.create_lease({"duration": "1h"} | fields))["starts_at"] == at(start)


@pytest.mark.parametrize(
    ("start", "fields", "code", "cause"),
    [
        ("now", {"deadline": at("09:59")}, 400, "deadline: .*too soon"),
        ("now", {"deadline": "soon"}, 400, "deadline: "),
        ("now", {"end": "+2h"}, 400, "end: cannot be combined with duration"),
        ("12:00", {"duration": None, "end": at("11:00")}, 400, "end: .* is not after the start"),
        ("now", {"duration": None, "end": "+2h", "deadline": "+3h"}, 400, "end: needs a fixed start"),
        ("now", {"duration": None, "end": "+2h", "earliest": True}, 400, "end: needs a fixed start"),
        ("best_effort", {"duration": None, "end": "+2h"}, 400, "end: needs a fixed start"),
        ("now", {"hold": 0}, 400, "hold: "),
        ("now", {"repeat": "FREQ=DAILY"}, 400, "repeat: .*no end"),
        ("now", {"repaet": HOURLY}, 400, "did you mean 'repeat'"),
        ("now", {"earliest": "maybe"}, 400, "earliest: "),
        ("now", {"earliest": True, "repeat": HOURLY}, 400, "earliest: "),
        ("now", {"earliest": True, "deadline": "+2h"}, 400, "earliest: "),
        ("now", {"earliest": True, "numnodes": 3}, 409, "3"),
        ("best_effort", {"deadline": "+2h"}, 400, "deadline: "),
        ("best_effort", {"repeat": HOURLY}, 400, "repeat: "),
        ("best_effort", {"earliest": True}, 400, "earliest: "),
    ],
)
def test_a_bad_request_names_its_field(site, start, fields, code, cause):
    with fault(code, cause):
        site.book(start, **fields)


def test_a_group_ends_with_its_essential_role(site):
    site.book("now", roles=[{"name": "head", "essential": True}, {"name": "worker"}])
    site.restart()
    assert [role["essential"] for role in site.lease(1)["roles"]] == [True, False]


def test_maintenance_moves_promises_or_names_them(site):
    promise = site.book("10:00")
    window = {"hosts": ["H[1-2]"], "start": at("10:30"), "duration": "1h", "name": "disks"}
    assert site.rpc.check_maintenance(window)["blockers"] == [promise]
    with fault(409, f"[Ll]ease {promise}"):
        site.rpc.create_maintenance(window)
    lease = site.lease(site.rpc.create_maintenance(window | {"hosts": "h1"}))
    assert (lease["type"], lease["hosts"], lease["vms"], lease["name"]) == ("MT", ["h1"], [], "disks")
    assert site.lease(promise)["vms"][0]["host"] == "h2"
    site.run_until("11:00")
    assert site.rpc.update_lease(lease["id"], {"extend": "1h"})["ends_at"] == at("12:30")
    with fault(409, "no VMs"):
        site.rpc.notify_event(lease["id"], 0, 0)


@pytest.mark.parametrize("method", ["create_maintenance", "check_maintenance"])
@pytest.mark.parametrize(
    ("admin", "fields", "code", "cause"),
    [
        (False, {}, 403, "only an operator"),
        (True, {"hosts": []}, 400, "hosts: "),
        (True, {"hosts": ["h[2-3]"]}, 404, "no host 'h3'"),
        (True, {"start": "best_effort"}, 400, "start: "),
        (True, {"duration": None}, 400, "duration: is required"),
        (True, {"numnodes": 1}, 400, "numnodes: unknown key"),
    ],
)
def test_bad_maintenance(site, method, admin, fields, code, cause):
    site.caller = User("ana", admin)
    with fault(code, cause):
        getattr(site.rpc, method)({"hosts": ["h1"], "start": "now", "duration": "1h"} | fields)
