"""Reports and the status, through RPC on a fake clock. Figures are as in test_account.py."""

import random
from dataclasses import replace
from xmlrpc.client import Fault, MultiCall

import pytest

from haizea_rm.store.store import StoreError
from haizea_rm.store.tables.users import User

COLUMNS = "running", "offered", "free", "unavailable", "total"
DESK = {"name": "desk", "cpu": 16, "memory": "16G", "capacity": "offered"}
PATIENT = {"silence": "1d", "hold": "1d"}


def cores(count):
    return {"cpu": count, "mem": 1024 * count}


def report(site, host="desk", total=None, rescind=None, **offers):
    listed = [{"id": name, "resources": cores(count)} for name, count in offers.items()]
    assert (
        site.rpc.report_host(host, {"total": total and cores(total), "offers": listed, "rescind": rescind})
        == 0
    )


def work(site, count, duration="1h", **fields):
    return site.book("best_effort", duration, **cores(count), **fields)


def node(site, name="desk"):
    return next(each for each in site.rpc.get_status()["nodes"] if each["hostname"] == name)


def shown(account):
    return tuple(account["resources"]["cpu"][column] for column in COLUMNS), account["num_offers"]


@pytest.fixture
def site(make_site):
    return make_site(hosts=[DESK], offers=PATIENT)


def test_the_site_sums_its_active_hosts(make_site):
    unsized = {"name": "laptop", "capacity": "offered"}
    site = make_site(hosts=[DESK, unsized, DESK | {"name": "asleep"}])
    report(site, first=6)
    work(site, 6)
    report(site, "laptop", first=1)
    work(site, 1)
    report(site, "laptop", a=3)
    report(site, a=4, b=2)
    assert shown(node(site)) == ((6, 6, 0, 4, 16), 2)
    report(site, rescind=["b", "unknown"])
    assert shown(node(site)) == ((6, 4, 2, 4, 16), 1)
    assert shown(node(site, "laptop")) == ((1, 3, 0, 0, 4), 1)
    assert shown(site.rpc.get_status()) == ((7, 7, 2, 4, 20), 2)
    assert not node(site, "asleep")["is_active"]
    assert shown(node(site, "asleep")) == ((0, 0, 0, 16, 16), 0)


def test_an_offer_is_counted_until_its_cores_or_memory_are_used_up(site):
    report(site, first=6)
    site.book("best_effort", cpu=5, mem=512)
    assert shown(node(site)) == ((5, 1, 0, 10, 16), 1)
    site.book("best_effort", cpu=1, mem=512)
    report(site, a=4, b=2)
    assert shown(node(site)) == ((6, 6, 0, 4, 16), 2)


def test_fixed_hosts_are_shown_too(make_site):
    site = make_site(hosts=[{"name": "h[1-4]", "cpu": 4, "resources": {"gpu": 2}}])
    site.book("now", cpu=0.5, resources={"gpu": 1})
    site.book("15:00")
    site.rpc.set_host_state("h2", "draining")
    site.rpc.set_host_state("h3", "down")
    site.rpc.create_maintenance({"hosts": ["h4"], "start": "now", "duration": "1h"})
    status = site.rpc.get_status()
    assert shown(status["nodes"][0]) == ((0.5, 0, 3.5, 0, 4), 0)
    assert shown(status) == ((0.5, 0, 3.5, 8, 12), 0)
    assert status["resources"]["gpu"] == dict(zip(COLUMNS, (1, 0, 1, 4, 6), strict=True))


def test_an_offer_stands_under_its_work_and_is_counted_once(site):
    report(site, a=8)
    lease = work(site, 2, "10m")
    report(site, a=12)
    assert shown(node(site)) == ((2, 6, 0, 8, 16), 1)
    site.wait(601)
    assert site.states(lease) == ["Done"]
    assert shown(node(site)) == ((0, 8, 0, 8, 16), 1)


def test_an_aged_offer_is_declined_and_the_watermark_follows(make_site):
    site = make_site(hosts=[DESK], offers={"silence": "1d"})
    report(site, a=8, b=1)
    lease = work(site, 2, "30m")
    site.wait(590)
    report(site, b=1)
    assert shown(node(site)) == ((2, 7, 0, 7, 16), 2)
    site.wait(20)
    assert shown(node(site)) == ((2, 1, 6, 7, 16), 1)
    site.wait(1150)
    assert shown(node(site)) == ((2, 0, 0, 14, 16), 0)
    later = work(site, 1)
    site.wait(60)
    assert site.states(lease, later) == ["Done", "Queued"]
    assert shown(node(site))[0][:2] == (0, 0)


@pytest.mark.parametrize("how", [{"rescind": ["a"]}, {"total": 2}, "silence"])
@pytest.mark.parametrize(
    ("on_preempt", "state"), [("suspend", "Suspended-Queued"), ("requeue", "Queued"), ("cancel", "Cancelled")]
)
def test_work_gives_way_when_capacity_goes(make_site, how, on_preempt, state):
    site = make_site(hosts=[DESK], overheads={"suspend_rate": 4096, "resume_rate": 4096})
    report(site, a=4)
    lease = work(site, 4, on_preempt=on_preempt)
    site.wait(40)
    assert site.states(lease) == ["Active"]
    if how != "silence":
        report(site, **how)
    site.wait(10)
    assert site.states(lease) == [state]
    assert node(site)["is_active"] == (how != "silence")
    assert shown(node(site))[0][0] == 0
    report(site, total=16, b=4)
    site.wait(30)
    assert site.states(lease) == ["Cancelled" if on_preempt == "cancel" else "Active"]


def test_a_daemon_that_stalls_does_not_take_hosts_for_silent(make_site):
    site = make_site(hosts=[DESK])
    report(site, a=4)
    site.clock.advance(120)
    assert node(site)["is_active"]
    site.wait(46)
    assert not node(site)["is_active"]


def test_a_report_that_cannot_be_stored_changes_nothing(site, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is full")

    report(site, a=4, b=1)
    lease, before = work(site, 4, on_preempt="requeue"), site.rpc.get_status()
    monkeypatch.setattr(site.engine.store, "save", fail)
    with pytest.raises(Fault, match="503"):
        report(site, rescind=["a"])
    monkeypatch.undo()
    site.wait(5)
    assert site.rpc.get_status() == before
    assert site.states(lease, work(site, 1)) == ["Active", "Active"]


def test_a_total_of_nothing_takes_all_back(site):
    report(site, a=4)
    lease = work(site, 4, on_preempt="requeue")
    site.rpc.report_host("desk", {"total": cores(0)})
    assert site.states(lease) == ["Queued"]
    assert shown(node(site))[0] == (0, 0, 0, 0, 0)
    site.restart()
    assert shown(node(site))[0] == (0, 0, 0, 16, 16)


def test_a_reported_total_outlasts_a_reload_and_a_restart_under_its_work(site):
    report(site, total=32, a=24)
    first = work(site, 20)
    config = site.services.config
    site.services.reload(replace(config, policy=config.policy._replace(migration=False)))
    second = work(site, 2)
    assert site.states(first, second) == ["Active", "Active"]
    site.restart()
    third = work(site, 2)
    report(site)
    assert site.states(first, second, third) == ["Active", "Active", "Queued"]
    report(site, a=24)
    assert site.states(third) == ["Active"]
    assert shown(node(site)) == ((24, 0, 0, 8, 32), 0)


@pytest.mark.parametrize("rescind", [True, False])
def test_work_from_before_a_restart_can_be_taken_back(make_site, rescind):
    site = make_site(hosts=[DESK])
    report(site, a=4)
    lease = work(site, 4, on_preempt="requeue")
    site.restart()
    site.wait(40)
    assert site.states(lease) == ["Active"]
    report(site, rescind=["a"]) if rescind else site.wait(10)
    assert site.states(lease) == ["Queued"]


def test_the_host_whose_lent_capacity_is_steady_is_taken_first(make_site):
    site = make_site(hosts=[DESK | {"name": "desk[1-2]"}])
    report(site, "desk1", a=4, b=4)
    report(site, "desk1", rescind=["b"])
    report(site, "desk2", a=4)
    assert site.lease(work(site, 1))["vms"][0]["host"] == "desk2"


def test_shortage_is_what_has_waited_for_an_offer(site):
    report(site, a=2)
    large = work(site, 3, numnodes=2)
    assert node(site)["shortage"] == cores(0)
    site.wait(10)
    assert node(site)["shortage"] == site.rpc.get_status()["shortage"] == cores(6)
    assert site.lease(large)["reason"].startswith("waiting for an offer")
    assert site.states(work(site, 1)) == ["Active"]


@pytest.mark.parametrize("order", ["arrival", "responsive"])
@pytest.mark.parametrize("flickering", [False, True])
def test_small_work_does_not_starve_large(make_site, order, flickering):
    """Lent capacity that flickers suffices for the large lease during one minute in four."""
    site = make_site(hosts=[DESK], offers=PATIENT, scheduling={"queue_order": order, "suspension": "none"})
    report(site, a=3, b=1)
    work(site, 1, "5m")
    large = work(site, 4, "30s")
    for minute in range(20):
        report(site, **({"rescind": ["b"]} if flickering and minute % 4 else {"b": 1}))
        work(site, 1, "3m")
        site.wait(60)
    assert site.states(large) == ["Done"]
    assert shown(node(site))[0][0] >= 2


def test_lent_capacity_that_does_not_return_is_not_kept_idle_for_long(site):
    report(site, a=3, b=1)
    work(site, 1, "5m")
    work(site, 4)
    site.wait(15)
    report(site, rescind=["b"])
    site.wait(2)
    small = work(site, 1)
    assert site.states(small) == ["Queued"]
    site.wait(605)
    assert site.states(small) == ["Active"]


def test_the_sums_always_add_up(make_site):
    site, chance = make_site(hosts=[DESK, {"name": "rack", "cpu": 1}], offers={"hold": 40}), random.Random(6)
    for _ in range(150):
        name, amount = chance.choice("abcd"), chance.randint(1, 24) / 4
        match chance.randrange(6):
            case 0 | 1:
                report(site, **{name: amount})
            case 2:
                report(site, rescind=[name], total=chance.choice([None, 6, 16]))
            case 3:
                work(site, amount, "1m", on_preempt=chance.choice(["suspend", "requeue"]))
            case _:
                site.wait(chance.choice([1, 10, 30]))
        status = site.rpc.get_status()
        for account in status, *status["nodes"]:
            for figures in account["resources"].values():
                assert min(figures.values()) >= 0
                assert sum(figures[column] for column in COLUMNS[:4]) == figures["total"]
    assert not site.engine.problem


def test_amounts_are_read_as_people_write_them(site):
    offers = [{"ID": 7, "resources": {"CPUs": 1.004, "Memory": "1G"}}, {"id": "b", "resources": {"mem": 0.5}}]
    site.rpc.report_host(" Desk", {"offers": offers, "total": {"cpu": "8"}})
    resources = node(site)["resources"]
    assert list(resources["cpu"].values()) == [0, 1, 0, 7, 8]
    assert list(resources["mem"].values()) == [0, 1024, 0, 15360, 16384]


@pytest.mark.parametrize(
    ("host", "given", "code", "cause"),
    [
        ("nowhere", {}, 404, "no host"),
        ("rack", {}, 409, "capacity: offered"),
        ("desk", [], 400, "expected keys"),
        ("desk", {"offer": []}, 400, "did you mean 'offers'"),
        ("desk", {"total": {"cpu": -1}}, 400, "total.cpu: -1 is negative"),
        ("desk", {"total": {"mem": float("nan")}}, 400, "total.mem"),
        ("desk", {"total": {"mem": 1e29}}, 400, "total.mem"),
        ("desk", {"total": cores(1), "offers": [{"resources": {}}]}, 400, "offers[0].id: is required"),
        ("desk", {"offers": [{"id": "a", "resources": {"gpu": 0.5}}]}, 400, "offers[0].resources.gpu"),
        ("desk", {"rescind": "a"}, 400, "rescind: expected a list"),
        ("desk", {"rescind": ["a"] * 1001}, 400, "the limit is 1000"),
    ],
)
def test_a_bad_report_changes_nothing(make_site, host, given, code, cause):
    site = make_site(hosts=[DESK, {"name": "rack"}])
    before = site.rpc.get_status()
    with pytest.raises(Fault) as raised:
        site.rpc.report_host(host, given)
    assert (raised.value.faultCode, cause in raised.value.faultString) == (code, True)
    assert site.rpc.get_status() == before


def test_the_oldest_offers_are_declined_when_there_are_too_many(site):
    for batch in range(2):
        site.rpc.report_host(
            "desk", {"offers": [{"id": f"{batch}-{n}", "resources": {"mem": 1}} for n in range(600)]}
        )
        site.wait(1)
    assert node(site)["num_offers"] == 1000


def test_an_agent_may_only_report_for_its_host(make_site):
    site = make_site(hosts=[DESK, DESK | {"name": "other"}])
    others = [
        name for name in site.rpc.system.listMethods() if name not in ("report_host", "system.multicall")
    ]
    site.caller = User("agent", False, "desk")
    calls = MultiCall(site.rpc)
    calls.report_host("DESK", {})
    calls.report_host("other", {})
    for name in others:
        getattr(calls, name)()
    first, *rest = calls().results
    assert first == [0]
    assert {answer["faultCode"] for answer in rest} == {403}
    site.caller = User("ana", False)
    with pytest.raises(Fault, match="403"):
        report(site)
