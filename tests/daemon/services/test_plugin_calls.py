"""Real workers behind the daemon's operations, on a fake clock."""

import xmlrpc.client
from collections import Counter
from xmlrpc.client import Fault

import pytest

from haizea_rm.daemon.services.plugin_pool import LONGEST_WAIT
from haizea_rm.drivers.interface import Presence
from tests.support.drivers import ScriptedDriver
from tests.support.plugins import EXAMPLES, plugin, write_plugins
from tests.support.site import at

HOSTS = [{"name": "h[1-4]", "cpu": 4, "memory": 4096}]


@pytest.fixture
def examples(make_site):
    return lambda **uses: make_site(hosts=HOSTS, plugins={"folder": str(EXAMPLES), **uses})


@pytest.fixture
def own(make_site, tmp_path):
    def own(*classes, config=None, **uses):
        folder = write_plugins(tmp_path, rules="".join(classes))
        return make_site(**{"hosts": HOSTS, **(config or {})}, plugins={"folder": folder, **uses})

    return own


@pytest.fixture
def balanced(examples, monkeypatch):
    """Two VMs on h1, of which the first begins to move at 09:01 and takes 103 s."""
    monkeypatch.setattr(
        ScriptedDriver,
        "move",
        lambda self, spec: self._on_vm("move", spec, Presence.RUNNING),
        raising=False,
    )
    site = examples(balance="vm_balance")
    site.book("now", numnodes=2)
    site.run_until("09:01:10")
    return site


def hosts_of(site, *lease_ids):
    return [vm["host"] for lease_id in lease_ids for vm in site.lease(lease_id)["vms"]]


def begin(site, method, *arguments):
    return site.send(xmlrpc.client.dumps(arguments, method).encode())


def results(site, *answers):
    site.finish_threads()
    return [xmlrpc.client.loads(answer.result)[0][0] for answer in answers]


def test_filters_intersect_and_scores_add_up_by_weight(own):
    site = own(
        plugin("not_1", "filter", "print(hosts[1:])"),
        plugin("not_4", "filter", "hosts.pop()", "print('debugging')", "return hosts"),
        plugin("low", "score", "print([(h, int(h[1])) for h in hosts])", "return 0"),
        plugin("high", "score", "print([(h, -int(h[1])) for h in hosts])", "sys.exit()"),
        filters=["not_1", "not_4"],
        scores=["low", {"name": "high", "weight": 2}],
    )
    assert sorted(hosts_of(site, site.book("now", numnodes=5))) == ["h2", "h3", "h3", "h3", "h3"]
    with pytest.raises(Fault, match=r"409.*1 ruled out by the filter not_1, 1 ruled out by the filter not_4"):
        site.book("12:00", numnodes=9)


def test_a_plugin_may_treat_standard_output_as_its_own(own):
    rewrap = "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')"
    site = own(
        f"import io, sys\n{rewrap}\n",
        plugin("wraps", "filter", rewrap, "print(hosts[1:])"),
        plugin("closes", "filter", "print(hosts[2:])", "sys.stdout.close()", "sys.stderr.close()"),
        plugin("reopens", "filter", "sys.stdout = os.fdopen(1, 'w', 1)", "print(hosts[:3])"),
        filters=["wraps", "closes", "reopens"],
    )
    assert hosts_of(site, site.book("now"), site.book("now")) == ["h3", "h3"]


def test_two_classes_of_one_name_are_logged_as_an_error_though_unused(make_site, tmp_path, caplog):
    twin = plugin("twin", "filter", "return hosts")
    make_site(plugins={"folder": write_plugins(tmp_path, a=twin, b=twin)})
    errors = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert len(errors) == 2
    assert all("class twin: the name is taken twice, in a.py and b.py" in error for error in errors)


def test_a_host_that_a_scorer_leaves_out_is_not_the_best(own):
    site = own(plugin("some", "score", "return [('h3', 50)]"), scores=["some", "some"])
    assert hosts_of(site, site.book("now")) == ["h3"]


def test_a_plugin_reads_the_hosts_at_the_requests_time_and_the_request(own):
    facts = "h.cpu, h.mem, sorted(h.tags), h.used_cpu, h.load, h.vms, [each.name for each in h.vms]"
    asked = "vm, vm.type, vm.numnodes, vm.cpu, vm.mem, vm.duration, vm.start.hour, args"
    site = own(
        plugin("tell", "admit", "h = hosts[0]", f"return vm.name != 'tell' or repr(({facts}, {asked}))"),
        admit={"name": "tell", "args": {"Key": 3}},
        config={"hosts": [{"name": "h", "cpu": 4, "memory": 4096, "tags": ["ib"]}]},
    )
    for start in "10:00", "11:00", "15:00", "10:30":
        site.book(start, name=start, cpu=2)
    site.rpc.cancel_lease(4)
    verdict = site.rpc.check_lease({"start": at("10:00"), "duration": "2h", "name": "tell", "cpu": 0.5})
    assert verdict["reason"] == (
        "the admission rule tell refuses it: (4.0, 4096, ['ib'], 2.0, 0.5, ['1.1', '2.1'], "
        "['10:00', '11:00'], '5', 'AR', 1, 0.5, 1024, 7200, 10, {'Key': '3'})"
    )


def test_the_answer_to_a_change_holds_through_a_restart_and_healing(own):
    site = own(plugin("by_name", "filter", "return vm.name.split()"), filters="by_name")
    booked = site.book("12:00", name="h2 h3 h4")
    site.rpc.update_lease(booked, {"name": "h2 h4", "start": at("13:00")})
    site.restart()
    site.rpc.set_host_state("h2", "down", "")
    assert hosts_of(site, booked) == ["h4"]


def test_the_preemption_rule_picks_who_gives_way(own):
    site = own(plugin("named", "preempt", "return int(vm.name)"), preempt="named")
    work = [site.book("best_effort", "9h", cpu=4, name=str(rank)) for rank in (1, 7, 3, 2)]
    site.book("10:00", cpu=4)
    site.run_until("10:01")
    assert [state == "Active" for state in site.states(*work)] == [True, False, True, True]


def test_time_retries_and_quotas_are_looked_at_again_after_the_wait(own):
    site = own(
        plugin("any", "filter", "return hosts"),
        filters="any",
        config={"quotas": {"default": {"node_hours_per_week": 2}}},
    )
    request = {"start": at("09:00:01"), "end": at("10:00"), "request_id": "once"}
    answers = [begin(site, "create_lease", request) for _ in range(2)]
    site.clock.advance(4)
    assert results(site, *answers) == [1, 1]
    site.wait(1)
    assert site.span(1) == (at("09:00:04"), at("10:00"))
    answers = [begin(site, "create_lease", {"start": at("12:00"), "duration": "1h"}) for _ in range(2)]
    with pytest.raises(Fault, match="403"):
        results(site, *answers)
    assert len(site.rpc.get_leases()) == 2


def test_a_request_that_finds_no_free_worker_in_time_is_refused(own, monkeypatch):
    monkeypatch.setattr("haizea_rm.daemon.services.plugin_pool.MAX_WORKERS", 1)
    site = own(plugin("any", "filter", "return hosts"), filters="any")
    first, second = (begin(site, "create_lease", {"start": "now", "duration": 60}) for _ in range(2))
    site.clock.advance(LONGEST_WAIT)
    assert results(site, first) == [1]
    with pytest.raises(Fault, match=r"503.*\(any\) were busy"):
        results(site, second)


def test_office_hours_hold_for_series_earliest_starts_and_edits(examples):
    site = examples(admit="office_hours")
    with pytest.raises(Fault, match=r"403.*office_hours refuses it: on weekdays from 9:00 to 17:00"):
        site.book("now", numnodes=3)
    with pytest.raises(Fault, match=r"403.*on 2027-03-08 10:00"):
        site.rpc.create_lease(
            {"start": "2027-03-06 10:00", "duration": 60, "numnodes": 3, "repeat": "FREQ=DAILY;COUNT=3"}
        )
    site.book("10:00", "7h", numnodes=2, cpu=4)
    assert site.span(site.book("10:00", "15h", numnodes=3, cpu=4, earliest=True))[0] == at("17:00")
    site.book("best_effort", numnodes=3)
    for lease_id, change in (2, {"extend": "2h"}), (1, {"numnodes": 3}):
        with pytest.raises(Fault, match=r"403.*office_hours"):
            site.rpc.update_lease(lease_id, change)
    assert site.rpc.update_lease(2, {"extend": "1h"})["duration_req"] == 16 * 3600


def test_two_edits_at_once_cannot_pass_a_rule_that_each_would_pass_alone(examples):
    site = examples(admit="office_hours")
    site.book("18:00")
    answers = [begin(site, "update_lease", 1, change) for change in ({"numnodes": 3}, {"start": at("12:00")})]
    with pytest.raises(Fault, match=r"403.*office_hours"):
        results(site, *answers)


def test_the_earliest_start_is_on_hosts_that_the_filter_allows(own):
    site = own(plugin("first", "filter", "return hosts[:1]"), filters="first")
    site.book("now", "2h", cpu=4)
    assert site.span(site.book("now", earliest=True))[0] == at("11:00")


def test_the_cap_holds_for_wide_future_and_queued_leases(examples):
    site = examples(filters=[{"name": "max_vms", "args": {"maximum_vm_count": "2"}}])
    assert set(Counter(hosts_of(site, site.book("12:00", numnodes=8))).values()) == {2}
    with pytest.raises(Fault, match=r"409.*max_vms allows 2 VMs"):
        site.book("12:30")
    work = [site.book("best_effort", numnodes=3) for _ in range(3)]
    assert site.states(*work) == ["Active", "Active", "Queued"]


@pytest.mark.parametrize("start", ["now", "12:00", "best_effort"])
@pytest.mark.parametrize(("scorer", "counts"), [("even_spread", [2, 2, 2, 2]), ("power_saving", [4, 4])])
def test_spreading_and_packing(examples, start, scorer, counts):
    site = examples(scores=scorer)
    leases = [site.book(start, numnodes=width) for width in (1, 1, 2, 3, 1)]
    assert list(Counter(hosts_of(site, *leases)).values()) == counts


def test_the_balancer_moves_a_vm_and_then_rests(balanced):
    balanced.run_until("09:30")
    assert (hosts_of(balanced, 1), len(balanced.driver.times("move", 1))) == (["h2", "h1"], 1)
    assert balanced.states(1) == ["Active"]


def test_a_move_is_repeated_after_a_restart(balanced):
    balanced.restart()
    balanced.run_until("09:05")
    assert (hosts_of(balanced, 1), len(balanced.driver.times("move", 1))) == (["h2", "h1"], 1)


def test_a_lease_may_be_cancelled_in_mid_move(balanced):
    balanced.rpc.cancel_lease(1)
    balanced.run_until("09:02")
    assert (balanced.driver.vms, balanced.engine.scheduler.leases) == ({}, {})


def test_a_proposal_that_would_break_a_promise_is_not_followed(own, caplog):
    caplog.set_level("INFO")
    site = own(plugin("push", "balance", "print(('1', ['h2']))"), balance="push")
    site.book("now")
    site.rpc.create_maintenance({"hosts": ["h2"], "start": at("09:30"), "duration": "1h"})
    site.run_until("09:05")
    assert hosts_of(site, 1) == ["h1"]
    assert caplog.text.count("the balancer push is not followed: none of those hosts") == 1


@pytest.mark.parametrize("count", [3, 5, 6, 9, 16])
def test_a_spread_lease_leaves_no_host_two_behind(examples, count):
    site = examples(scores="even_spread")
    hosts = hosts_of(site, site.book("now", numnodes=count))
    assert sorted(hosts.count(f"h{n}") for n in range(1, 5)) == [(count + n) // 4 for n in range(4)]
