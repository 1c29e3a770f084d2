"""The filters' answers follow the hosts and the plugins. Real workers, on a fake clock."""

import pytest

from haizea_rm.formats.config.file import load_config
from tests.support.plugins import plugin, write_plugins
from tests.support.site import at

FAST = plugin("fast", "filter", "return [host for host in hosts if 'fast' in host.tags]")


def hosts(fast, slow="slow"):
    return [
        {"name": name, "cpu": 1, "memory": 1024, "tags": tags}
        for name, tags in [(fast, ["fast"]), (slow, [])]
    ]


def only(name):
    return plugin("fast", "filter", f"return ['{name}']")


@pytest.fixture
def filtered(make_site, tmp_path):
    def filtered(text=FAST):
        return make_site(
            hosts=hosts("old"), plugins={"folder": write_plugins(tmp_path, rules=text), "filters": ["fast"]}
        )

    return filtered


def host_at_its_start(site, lease, time):
    site.run_until(time)
    return [vm["host"] for vm in site.lease(lease)["vms"] if site.states(lease) == ["Active"]]


def test_a_series_moves_to_new_hosts_that_the_filter_passes(filtered):
    site = filtered()
    first = site.book("10:00", repeat="FREQ=DAILY;COUNT=3")
    site.restart(hosts=[*hosts("old"), {"name": "new", "cpu": 1, "memory": 1024, "tags": ["fast"]}])
    site.rpc.set_host_state("old", "draining", "")
    assert host_at_its_start(site, first, "10:00") == ["new"]
    assert [site.lease(first + n)["reason"] for n in range(3)] == ["", "", ""]


def test_a_promise_leaves_a_host_that_a_changed_filter_rules_out_and_a_running_vm_stays(filtered, tmp_path):
    site = filtered()
    running, promise = site.book("now"), site.book("11:00")
    write_plugins(tmp_path, rules=only("slow"))
    site.services.reload(load_config(tmp_path / "haizea.yaml"))
    assert host_at_its_start(site, running, "09:30") == ["old"]
    assert host_at_its_start(site, promise, "11:00") == ["slow"]


def test_a_filter_that_is_taken_out_no_longer_holds_queued_work_back(filtered):
    site = filtered()
    site.book("now")
    waiting = site.book("best_effort")
    assert site.states(waiting) == ["Queued"]
    site.restart(plugins={})
    assert host_at_its_start(site, waiting, "09:01") == ["slow"]


def test_a_failing_filter_keeps_its_last_answer_and_is_asked_until_it_works(filtered, tmp_path):
    answer = tmp_path / "answer"
    answer.write_text("old")
    site = filtered(plugin("fast", "filter", f"return [open('{answer}').read()]"))
    lease = site.book("09:05")
    answer.unlink()
    site.rpc.set_host_state("old", "draining", "")
    site.wait(5)
    assert "ruled out by the filter fast" in site.lease(lease)["reason"]
    answer.write_text("slow")
    assert host_at_its_start(site, lease, "09:05") == ["slow"]


@pytest.mark.parametrize("step", [{}, {"step": "1h"}])
def test_availability_counts_only_the_hosts_that_the_filters_pass(filtered, step):
    site = filtered()
    site.book("11:00")
    entries = site.rpc.get_availability({"from": at("10:00"), "to": at("13:00"), **step})
    assert [(each["starts_at"], each["numnodes"]) for each in entries] == [
        (at("10:00"), 1),
        (at("11:00"), 0),
        (at("12:00"), 1),
    ]
