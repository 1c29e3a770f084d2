import json
from contextlib import closing
from pathlib import Path

import pytest

from haizea_rm.cli.simulation.history import export_history
from haizea_rm.client import calls
from haizea_rm.client.rpc import Client
from haizea_rm.formats.workloads.workload import read_workload
from haizea_rm.model.errors import NotFoundError
from tests.support.commands import NO_SERVER
from tests.support.site import Site, at


@pytest.fixture
def past(tmp_path, monkeypatch):
    """A site on a fake clock, and a function that exports it two leases to a page."""
    monkeypatch.setattr(calls, "PAGE_SIZE", 2)

    def post(body, timeout):
        answer = site.send(body)
        site.clock.advance(0)
        return answer.result

    with closing(Site(tmp_path, {"timezone": "Europe/Madrid"})) as site:
        client = Client("http://127.0.0.1:0")
        monkeypatch.setattr(client._transport, "post", post)
        yield site, lambda since=None, until=None: export_history(client, since, until)


def rows(workload):
    return [
        (request.type.value, arrival, request.start, request.duration, runtime)
        for arrival, request, runtime in workload.jobs
    ]


def test_history_has_what_was_asked_and_how_long_it_really_ran(past):
    site, export = past
    early = site.book("best_effort", "2h")
    site.book("10:00", "30m")
    site.rpc.cancel_lease(site.book("15:00"))
    site.run_until("09:20")
    site.rpc.notify_event(early, 0, 0)
    cut_short = site.book("now", "3h")
    site.rpc.create_maintenance({"hosts": ["h1"], "start": at("20:00"), "duration": "1h"})
    site.run_until("11:00")
    site.rpc.cancel_lease(cut_short)
    site.book("13:00", deadline=at("18:00"))
    workload = export()
    assert rows(workload) == [
        ("BE", 0, None, 7200, 1200),
        ("AR", 0, 3600, 1800, 1800),
        ("IM", 1200, None, 10800, 6000),
        ("DL", 7200, 14400, 3600, 3600),
    ]
    assert workload.jobs[-1].request.deadline == 9 * 3600
    for remark in "1 lease(s) that ended without running", "1 maintenance", "1 lease(s) have not ended":
        assert sum(remark in warning for warning in workload.warnings) == 1
    hour = export("2027-03-01 10:30", "2027-03-01 11:30")  # in Madrid
    assert (rows(hour), hour.warnings) == ([("AR", 0, 1800, 1800, 1800)], ())
    with pytest.raises(NotFoundError, match="in that period"):
        export(until="2027-03-01")


def test_starts_in_an_hour_that_a_clock_change_repeats(past):
    site, export = past
    for offset in "+02:00", "+01:00":
        site.rpc.create_lease({"start": f"2027-10-31T02:30:00{offset}", "duration": "10m"})
    assert [job.request.start for job in export("2027-10-31").jobs] == [9000, 12600]


def test_a_live_sites_export_is_replayed_on_its_own_hosts(haizea, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpu = {"name": "gpu", "cpu": 2, "memory": 4096, "resources": {"gpu": 1}, "tags": ["a100"]}
    site(hosts=[{"name": "plain", "cpu": 2, "memory": 4096}, gpu])
    assert "no leases" in haizea("workload export", status=1).stderr
    haizea("request -t +2h -d 1h --role head,tag=a100,resource=gpu=1 --role 'w<&>:2,cpu=0.5,vmimage=b.img'")
    haizea("request -t best_effort -d 1h -n 2")
    assert "2 lease(s) have not ended" in haizea("workload export -o history.lwf").stderr
    monkeypatch.setenv("HAIZEA_SERVER", NO_SERVER)
    roles = read_workload(Path("history.lwf")).jobs[0].request.roles
    assert [(role.name, role.size.cpu, role.image) for role in roles] == [
        ("head", 100, ""),
        ("w<&>", 50, "b.img"),
    ]
    summary = json.loads(haizea("simulate history.lwf -o out --json").stdout)
    assert (summary["reservations_done"], summary["best_effort_done"]) == (1, 1)
    assert "\n1,1,run,gpu," in Path("out/allocations.csv").read_text()
