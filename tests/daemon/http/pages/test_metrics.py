import json
import subprocess
import sys
import xmlrpc.client

from prometheus_client.parser import text_string_to_metric_families

from haizea_rm.model.hosts import Silence
from haizea_rm.model.states import State


def scrape(visitor):
    families = text_string_to_metric_families(visitor.get("/metrics").html)
    return {
        " ".join([sample.name.removeprefix("haizea_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_figures_of_a_morning(site, anyone):
    site.rpc.cancel_lease(site.book("15:00"))
    site.book("now", "2h")
    site.book("best_effort", numnodes=2)
    site.book("20:00", numnodes=2)
    site.wait(600)
    site.rpc.set_host_state("h2", "draining", "")
    expected = {
        **{f"leases {state.label}": 0 for state in State},
        **{f"leases {state}": 1 for state in ("Cancelled", "Active", "Queued", "Scheduled")},
        "leases_at_risk": 1,
        "queue_length": 1,
        "queue_longest_wait_seconds": 600,
        "hosts up": 1,
        "hosts draining": 1,
        "hosts down": 0,
        "capacity_cores": 1,
        "used_cores": 1,
        "used_memory_bytes": 2**30,
        "start_lateness_seconds_bucket 0.0": 1,
    }
    figures = scrape(anyone)
    assert {name: figures[name] for name in expected} == expected
    site.rpc.set_host_state("h2", "up", "")
    site.run_until("11:30")
    figures = scrape(anyone)
    assert (figures["queue_wait_seconds_count"], figures["queue_wait_seconds_sum"]) == (1, 7200)


def test_a_silent_host_is_counted_until_an_operator_puts_it_down(site, anyone):
    names = "hosts_silent", "hosts down", "capacity_cores"
    host = site.engine.hosts[1]
    site.engine.change_hosts([host._replace(silence=Silence(site.engine.now(), "no answer"))])
    site.driver.unplugged = {host.name}
    assert [scrape(anyone)[name] for name in names] == [1, 1, 1]
    site.rpc.set_host_state(host.name, "down", "fan")
    assert [scrape(anyone)[name] for name in names] == [0, 1, 1]


def test_a_late_start_is_counted_once(site, anyone):
    site.book("10:00")
    site.step += 3600 + 100
    site.wait(5)
    site.rpc.update_lease(1, {"name": "late"})
    figures = scrape(anyone)
    assert (figures["start_lateness_seconds_count"], figures["start_lateness_seconds_bucket 60.0"]) == (1, 0)


def test_a_failed_action_is_counted(site, anyone):
    site.driver.failing = {("start", "h1")}
    site.book("now")
    site.wait(5)
    figures = scrape(anyone)
    assert (figures["driver_failures_total start"], figures["driver_failures_total transfer"]) == (1, 0)
    assert not [name for name in figures if "_created" in name]


def test_calls_are_timed_by_known_methods_only(anyone):
    for method in "test_func", "test_func", "made_up":
        anyone.send("POST", "/", xmlrpc.client.dumps((), method).encode(), {"Content-Type": "text/xml"})
    counts = {name: value for name, value in scrape(anyone).items() if "call_duration_seconds_count" in name}
    assert counts == {"call_duration_seconds_count test_func": 2, "call_duration_seconds_count unknown": 1}


def test_the_status_is_what_the_call_gives(site, anyone):
    assert json.loads(anyone.get("/status.json").html) == site.rpc.get_status()


def test_the_daemon_starts_without_these_libraries():
    code = "import sys, haizea_rm.daemon.app.serve; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"jinja2", "icalendar"} & set(loaded.split())
