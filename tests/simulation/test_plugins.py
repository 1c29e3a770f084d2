"""The plugins of a site, in its simulation."""

import csv
from collections import Counter

from haizea_rm.formats.config.file import parse_config
from haizea_rm.model.request import LeaseType, Request, Role
from haizea_rm.model.resources import Resources
from haizea_rm.model.workload import Job, Workload
from haizea_rm.simulation.replay import replay
from tests.support.plugins import EXAMPLES, plugin, write_plugins

HOUR = 3600


def job(vms=1, start=None, runtime=HOUR):
    kind = LeaseType.BEST_EFFORT if start is None else LeaseType.RESERVATION
    roles = (Role("", vms, Resources(100, 1000)),)
    return Job(0, Request(kind, HOUR, roles, start, preemptible=start is None), runtime)


def simulate(out, jobs, **plugins):
    hosts = [{"name": "h[1-4]", "cpu": 4, "memory": 4096}]
    config = parse_config({"hosts": hosts, "plugins": {"folder": str(EXAMPLES), **plugins}}, out)
    replay([Workload(tuple(jobs))], config, out)
    return [
        list(csv.DictReader((out / f"{name}.csv").read_text().splitlines()))
        for name in ("leases", "allocations")
    ]


def spans(rows):
    return sorted((row["vm"], row["kind"], row["host"], int(row["start"]), int(row["end"])) for row in rows)


def test_work_that_arrives_at_once_is_spread(tmp_path):
    _, rows = simulate(tmp_path, [job(vms) for vms in (1, 2, 1, 3, 1)], scores="even_spread")
    assert list(Counter(row["host"] for row in rows).values()) == [2, 2, 2, 2]


def test_the_clock_starts_on_a_monday_at_midnight(tmp_path):
    jobs = [job(3, start=hour * HOUR) for hour in (8, 9, 5 * 24 + 9)]
    leases, _ = simulate(tmp_path, jobs, admit="office_hours")
    assert [lease["state"] for lease in leases] == ["Done", "Rejected", "Done"]
    assert "office_hours refuses it" in leases[1]["reason"]


def test_a_failed_filter_rejects_and_is_reported_once(tmp_path, caplog):
    folder = write_plugins(tmp_path, rules=plugin("bad", "filter", "return 1 / 0"))
    leases, _ = simulate(tmp_path, [job(), job()], folder=folder, filters="bad")
    assert [lease["state"] for lease in leases] == ["Rejected"] * 2
    assert caplog.text.count("the filter bad failed: ZeroDivisionError") == 1


def test_a_moved_vm_runs_on_its_old_host_until_it_has_arrived(tmp_path):
    _, rows = simulate(tmp_path, [job(2)], balance="vm_balance")
    assert spans(rows) == [
        ("1", "migrate", "h2", 60, 160),
        ("1", "run", "h1", 0, 160),
        ("1", "run", "h2", 160, HOUR),
        ("2", "run", "h1", 0, HOUR),
    ]


def test_work_may_end_in_mid_move(tmp_path):
    _, rows = simulate(tmp_path, [job(2, runtime=100)], balance="vm_balance")
    assert spans(rows) == [
        ("1", "migrate", "h2", 60, 100),
        ("1", "run", "h1", 0, 100),
        ("2", "run", "h1", 0, 100),
    ]
