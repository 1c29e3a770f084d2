import csv
import json
from random import Random

import pytest
import yaml

from haizea_rm.formats.config.file import load_config
from haizea_rm.formats.workloads.workload import read_workload
from haizea_rm.model.errors import InputError
from haizea_rm.simulation.replay import replay


@pytest.fixture
def simulate(tmp_path):
    def run(files, count=2, out="out", **config):
        hosts = {"hosts": [{"name": f"n[1-{count}]", "cpu": 1, "memory": 1024}]} if count else {}
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(hosts | config))
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        workloads = [read_workload(tmp_path / name) for name in files]
        summary = replay(workloads, load_config(tmp_path / "site.yaml"), tmp_path / out)
        assert json.loads((tmp_path / out / "summary.json").read_text()) == summary
        tables = [
            (tmp_path / out / f"{name}.csv").read_text().splitlines() for name in ("leases", "allocations")
        ]
        return list(csv.DictReader(tables[0])), tables[1][1:], summary

    return run


def lwf(*requests):
    """Each is arrival, start, duration, run time and VMs."""
    return "".join(f"{' '.join(map(str, request))} 1 1024 0 base.img 600\n" for request in requests)


def test_a_suspension_a_move_and_the_overheads_are_all_in_the_allocations(simulate):
    work = lwf((0, -1, 5000, 3000, 1), (0, 10, 1490, 1490, 1), (100, 1000, 4000, 4000, 1))
    leases, allocations, summary = simulate({"w.lwf": work}, overheads={"boot": 10, "shutdown": 5})
    assert [row for row in allocations if row.startswith("1,")] == [
        "1,1,boot,n2,0,10,1,1024",
        "1,1,run,n2,10,969,1,1024",
        "1,1,suspend,n2,969,990,1,1024",
        "1,1,migrate,n1,1505,1608,0,0",
        "1,1,resume,n1,1608,1629,1,1024",
        "1,1,run,n1,1629,3670,1,1024",
        "1,1,shutdown,n1,3670,3675,1,1024",
    ]
    assert (leases[0]["name"], leases[0]["start"], leases[0]["preemptions"]) == ("w.lwf:1", "10", "1")
    assert (summary["reservations_done"], summary["mean_delay"]) == (2, 670)


def test_work_that_cannot_be_saved_is_lost_and_runs_again(simulate):
    work = lwf((0, -1, 500, 400, 2), (10, 100, 50, 50, 1))
    leases, allocations, _ = simulate({"w.lwf": work}, scheduling={"suspension": "none"})
    assert [row for row in allocations if row.startswith("1,1,")] == [
        "1,1,lost,n1,0,100,1,1024",
        "1,1,run,n1,150,550,1,1024",
    ]
    assert [leases[0][key] for key in ("start", "end", "runtime", "preemptions")] == ["0", "550", "400", "1"]


def test_what_cannot_be_kept_is_rejected_with_its_reason_and_holds_nothing(simulate):
    work = lwf((0, -1, 900, 900, 2), (10, 15, 50, 50, 1), (20, 5, 50, 50, 1), (30, -1, 9, 9, 2**31 - 1))
    leases, allocations, summary = simulate({"w.lwf": work})
    assert [lease["state"] for lease in leases] == ["Done", "Rejected", "Rejected", "Rejected"]
    assert "no time to save" in leases[1]["reason"]
    assert "in the past" in leases[2]["reason"]
    assert {row[0] for row in allocations} == {"1"}
    assert (summary["rejected"], summary["reservations_rejected"]) == (3, 2)


def test_at_one_instant_ends_come_first_then_arrivals_by_file_then_the_queue(simulate):
    files = {"a.lwf": lwf((0, -1, 500, 100, 2), (100, -1, 50, 50, 2)), "b.lwf": lwf((100, 100, 30, 30, 2))}
    leases, _, _ = simulate(files)
    assert [(lease["name"], lease["start"]) for lease in leases] == [
        ("a.lwf:1", "0"),
        ("a.lwf:2", "130"),
        ("b.lwf:1", "100"),
    ]


def test_image_transfers_have_rows_of_their_own(simulate):
    _, allocations, _ = simulate({"w.lwf": lwf((0, 100, 50, 50, 2))}, images={"transfers": True})
    assert allocations[:2] == ["1,1,transfer,n1,40,100,0,0", "1,2,transfer,n2,40,100,0,0"]


def test_a_file_name_stays_text_in_a_spreadsheet(simulate):
    leases, _, _ = simulate({"=1+1.lwf": lwf((0, -1, 5, 5, 1))})
    assert leases[0]["name"] == "'=1+1.lwf:1"


def test_a_folder_that_cannot_be_written_is_a_clear_error(simulate):
    with pytest.raises(InputError, match="cannot write the results"):
        simulate({"w.lwf": lwf((0, -1, 5, 5, 1))}, out="w.lwf/out")


def textbook_starts(jobs, nodes, easy):
    """FCFS or EASY, second by second, counting nodes. A job is (submit, nodes, asked, real)."""
    starts, queue, running, now = {}, [], [], 0

    def free(time, among):
        return nodes - sum(jobs[m][1] for m in among if starts.get(m, now) + jobs[m][2] > time)

    while len(starts) < len(jobs):
        running = [n for n in running if starts[n] + jobs[n][3] > now]
        queue += [n for n, job in enumerate(jobs) if job[0] == now]
        head = None
        for n in list(queue):
            fits = jobs[n][1] <= free(now, running)
            if fits and (head is None or (easy and free(head[1], [*running, n]) >= jobs[head[0]][1])):
                starts[n] = now
                queue.remove(n)
                running.append(n)
            elif head is None:
                head = n, next(time for time in range(now, now + 999) if free(time, running) >= jobs[n][1])
        now += 1
    return [starts[n] for n in range(len(jobs))]


@pytest.mark.parametrize("backfilling", ["off", "aggressive"])
@pytest.mark.parametrize("seed", range(3))
def test_without_reservations_every_start_is_the_textbook_one(simulate, backfilling, seed):
    random = Random(seed)
    submits = sorted(random.randrange(600) for _ in range(120))
    jobs = [
        (t, random.choice([1, 1, 2, 3, 8, 13]), asked := random.randint(1, 60), random.randint(1, asked))
        for t in submits
    ]
    work = {"w.lwf": lwf(*[(submit, -1, asked, real, vms) for submit, vms, asked, real in jobs])}
    scheduling = {"backfilling": backfilling, "suspension": "none"}
    first = simulate(work, 16, scheduling=scheduling)
    assert [int(lease["start"]) for lease in first[0]] == textbook_starts(
        jobs, 16, backfilling == "aggressive"
    )
    assert simulate(work, 16, "again", scheduling=scheduling) == first
