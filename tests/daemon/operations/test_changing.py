import pytest

from haizea_rm.store.tables.users import User
from tests.support.faults import fault
from tests.support.site import at


@pytest.mark.parametrize(
    ("changes", "start", "end"),
    [
        ({"start": at("12:00")}, "12:00", "13:00"),
        ({"START": "now"}, "09:00", "10:00"),
        ({"duration": "30m"}, "10:00", "10:30"),
        ({"extend": "30m"}, "10:00", "11:30"),
        ({"extend": " +30m"}, "10:00", "11:30"),
        ({"end": at("14:00"), "name": None}, "10:00", "14:00"),
        ({"start": at("12:00"), "end": at("12:15")}, "12:00", "12:15"),
    ],
)
def test_ways_to_give_new_times(site, changes, start, end):
    changed = site.rpc.update_lease(site.book("10:00"), changes)
    assert (changed["starts_at"], changed["ends_at"]) == (at(start), at(end))
    site.restart()
    assert site.span(1) == (at(start), at(end))


def test_the_history_says_who_changed_what(site):
    site.book("10:00")
    site.caller = User("op", admin=True)
    assert len(site.rpc.update_lease(1, {"numnodes": 2, "extend": "1h", "name": "lab"})["vms"]) == 2
    assert site.lease(1)["history"][-1] == {
        "at": at("09:00"),
        "by": "op",
        "what": "changed duration from 1h to 2h, numnodes from 1 to 2, name from '' to 'lab'",
    }


@pytest.mark.parametrize("start", ["09:30", "now", "best_effort"])
def test_present_values_are_no_change_to_a_running_lease(site, start):
    site.book(start, "2h")
    site.run_until("10:00")
    lease = site.lease(1)
    same = {"start": lease["starts_at"], "end": lease["ends_at"], "numnodes": 1, "name": ""}
    assert site.rpc.update_lease(1, same) == lease
    assert site.rpc.update_lease(1, same | {"end": at("15:00")})["ends_at"] == at("15:00")


def test_the_end_of_resumed_work_leaves_out_its_pause(site):
    work = site.book("best_effort", "4h", numnodes=2)
    site.book("10:00", numnodes=2)
    site.run_until("11:30")
    assert site.rpc.update_lease(work, {"end": at("12:00")})["ends_at"] == at("12:00")


RUNNING, BOOKED, QUEUED, GROUP, DUE, WINDOW, CANCELLED = range(1, 8)


@pytest.mark.parametrize(
    ("lease", "changes", "code", "cause"),
    [
        (BOOKED, {}, 400, "nothing to change"),
        (BOOKED, [], 400, "changes: expected a struct"),
        (BOOKED, {"cpu": 2}, 400, "cpu: unknown key"),
        (BOOKED, {"duration": 60, "extend": 60}, 400, "extend: cannot be combined with duration"),
        (BOOKED, {"duration": 0}, 400, "duration: "),
        (BOOKED, {"duration": "+30m"}, 400, "duration: "),
        (BOOKED, {"extend": "-1h"}, 400, "extend: .*negative"),
        (BOOKED, {"extend": "unlimited"}, 400, "duration: .*limit"),
        (BOOKED, {"numnodes": 0}, 400, "numnodes: "),
        (BOOKED, {"start": at("08:00")}, 400, "start: .*past"),
        (BOOKED, {"start": "best_effort"}, 400, "start: a promise cannot"),
        (BOOKED, {"deadline": at("23:00")}, 400, "deadline: lease 2 has none"),
        (BOOKED, {"start": at("10:00"), "name": "new"}, 409, "[Ll]ease 1"),
        (RUNNING, {"start": at("20:00")}, 409, "start: lease 1 began"),
        (RUNNING, {"end": at("09:10")}, 400, "end: .*past"),
        (RUNNING, {"numnodes": 3}, 409, "cannot grow to 3 VMs"),
        (RUNNING, {"duration": "1m"}, 409, "[Ll]ease 1"),
        (QUEUED, {"start": at("20:00")}, 400, "start: lease 3 has none"),
        (QUEUED, {"end": at("20:00")}, 400, "end: lease 3 has no fixed end"),
        (GROUP, {"numnodes": 1}, 400, "numnodes: lease 4 is a group"),
        (DUE, {"end": at("20:00")}, 400, "end: lease 5 has no fixed end"),
        (DUE, {"duration": "3h"}, 400, "deadline: .*too soon"),
        (WINDOW, {"numnodes": 2}, 400, "numnodes: lease 6 is maintenance"),
        (CANCELLED, {"name": "new"}, 409, "Cancelled"),
        (99, {"name": "new"}, 404, "no lease 99"),
    ],
)
def test_a_refused_change_names_its_cause_and_changes_nothing(site, lease, changes, code, cause):
    site.book("now", "2h", numnodes=2)
    site.book("12:00")
    site.book("best_effort")
    site.book("14:00", roles=[{"name": "head"}, {"name": "worker"}])
    site.book("16:00", deadline=at("18:00"))
    site.rpc.create_maintenance({"hosts": "h1", "start": at("22:00"), "duration": "1h"})
    site.rpc.cancel_lease(site.book("23:00"))
    site.run_until("09:30")
    before = site.rpc.get_leases({"finished": True})
    with fault(code, cause):
        site.rpc.update_lease(lease, changes)
    assert site.rpc.get_leases({"finished": True}) == before


@pytest.mark.parametrize(
    ("method", "more"), [("update_lease", [{"name": "x"}]), ("confirm_lease", []), ("cancel_series", [])]
)
def test_only_owners_and_operators_may(site, method, more):
    site.caller = User("ana", admin=False)
    site.book("10:00", repeat="FREQ=DAILY;COUNT=2", hold="1h")
    site.caller = User("ben", admin=False)
    with fault(403, "its owner, ana"):
        getattr(site.rpc, method)(1, *more)
    site.caller = User("op", admin=True)
    getattr(site.rpc, method)(1, *more)
    assert [change["by"] for change in site.lease(1)["history"]] == ["ana", "op"]
