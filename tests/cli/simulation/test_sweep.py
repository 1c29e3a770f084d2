import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from haizea_rm.simulation.sweep import task
from tests.support.commands import launcher
from tests.support.daemon import PATIENCE, wait_until
from tests.support.sweeps import RUNS, STUDY, outputs, swf, table, write_study

FOLDER = Path("results/study/runs")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path)


def ran(result):
    return sorted(line.split()[1] for line in result.stderr.splitlines() if line.endswith(" done"))


def test_every_combination_has_a_row_and_the_folder_that_simulate_writes(haizea):
    result = haizea("sweep study.yaml")
    assert result.stdout.splitlines() == [
        "Runs:    4 done, 0 kept from before, 0 failed",
        "Results: results/study/results.csv",
    ]
    assert [(row["run"], row["workload"], row["scheduling.suspension"]) for row in table()] == [
        (name, *name.split("_suspension-")) for name in RUNS
    ]
    assert [row["all_done"] for row in table()] == ["3600", "3600", "4242", "5200"]
    Path("site.yaml").write_text("hosts: [{name: 'node[1-4]', cpu: 1, memory: 1G}]")
    haizea("simulate jobs.swf class.lwf --config site.yaml --out single")
    assert outputs(FOLDER / "booked_suspension-all") == outputs("single")


def test_the_seed_changes_a_workload_as_it_does_for_simulate(haizea):
    Path("site.yaml").write_text(
        "images: {transfers: on}\nsimulation: {shift: 1m, images: {count: 3, size: 1G}}"
    )
    Path("study.yaml").write_text(
        "workloads: jobs.swf\nconfig: site.yaml\nsettings: {simulation.seed: [0, 1]}"
    )
    haizea("sweep study.yaml")
    haizea("simulate jobs.swf --config site.yaml --out single")
    assert outputs("single") == outputs(FOLDER / "jobs.swf_seed-0") != outputs(FOLDER / "jobs.swf_seed-1")
    assert ",transfer," in Path("single/allocations.csv").read_text()


def test_json_is_the_table(haizea):
    rows = json.loads(haizea("sweep study.yaml --json --jobs 1 --out other").stdout)
    assert [{key: str(value) for key, value in row.items()} for row in rows] == table("other")


def test_only_what_has_changed_is_run_again(haizea):
    haizea("sweep study.yaml")
    first = outputs("results")
    Path("jobs.swf").write_text("; a comment changes no job\n" + Path("jobs.swf").read_text())
    assert ran(haizea("sweep study.yaml")) == []
    (FOLDER / RUNS[0] / "leases.csv").write_text("id,na")
    (FOLDER / RUNS[1] / "run.json").write_text("{")
    assert ran(haizea("sweep study.yaml")) == RUNS[:2]
    assert outputs("results") == first
    Path("class.lwf").write_text("100 2000 600 600 4 1 1024 0 lab.img 0\n")
    assert ran(haizea("sweep study.yaml")) == RUNS[2:]
    Path("study.yaml").write_text(STUDY.replace("node[1-4]", "node[1-5]"))
    assert ran(haizea("sweep study.yaml")) == RUNS


def test_another_version_of_the_scheduler_runs_everything_again(haizea, monkeypatch):
    haizea("sweep study.yaml")
    monkeypatch.setattr(task, "code_digest", lambda: "edited")
    assert ran(haizea("sweep study.yaml")) == RUNS


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_leaves_no_process_and_goes_on(haizea, stop):
    Path("long.swf").write_text(swf(*[(0, 60, 1)] * 20_000))
    Path("study.yaml").write_text("workloads: [jobs.swf, long.swf]")
    command = [*launcher("haizea"), "sweep", "study.yaml", "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(Path("results/study/.unfinished/long.swf").exists)
        process.send_signal(stop)
        _, messages = process.communicate(timeout=PATIENCE)  # a run that lived on would keep the pipe open
    assert messages == "[1/2] jobs.swf done\n"
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert [row["status"] for row in table()] == ["done", "unfinished"]
    assert os.listdir(FOLDER) == ["jobs.swf"]
    Path("long.swf").write_text(swf((0, 60, 1)))
    assert ran(haizea("sweep study.yaml")) == ["long.swf"]


def test_a_faulty_workload_fails_its_own_runs_until_it_is_mended(haizea):
    Path("class.lwf").write_text("100 soon 600 600 4 1 1024 0 lab.img 0\n")
    result = haizea("sweep study.yaml", status=1)
    assert "booked_suspension-all failed: class.lwf, line 1: field 2" in result.stderr
    assert [(row["status"], row["all_done"], row["error"][:9]) for row in table()] == [
        *[("done", "3600", "")] * 2,
        *[("failed", "", "class.lwf")] * 2,
    ]
    write_study(Path())
    assert ran(haizea("sweep study.yaml")) == RUNS[2:]


@pytest.mark.parametrize(
    ("mishap", "error"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "its process was killed by signal 9"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "its process was killed by signal 15"),
        (lambda: os._exit(3), "its process ended with status 3"),
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
    ],
)
def test_a_run_that_dies_spoils_no_other(haizea, monkeypatch, mishap, error):
    replay = task.replay

    def replay_or_die(workloads, config, out):
        return mishap() if out.name == RUNS[1] else replay(workloads, config, out)

    monkeypatch.setattr(task, "replay", replay_or_die)
    haizea("sweep study.yaml --jobs 2", status=1)
    assert [row["error"] for row in table()] == ["", error, "", ""]
    assert sorted(os.listdir(FOLDER)) == [RUNS[0], *RUNS[2:]]


def test_names_stay_inside_the_folder_and_stay_text(haizea):
    Path("study.yaml").write_text("workloads: {../up: jobs.swf, UP: jobs.swf, =1+1: jobs.swf, ..: jobs.swf}")
    haizea("sweep study.yaml")
    assert sorted(os.listdir(FOLDER)) == ["1+1", "UP@2", "run", "up"]
    assert [row["workload"] for row in table()] == ["../up", "UP", "'=1+1", ".."]


def test_two_sweeps_do_not_share_a_folder(haizea):
    Path("busy").mkdir()
    with Path("busy/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another sweep is writing to busy" in haizea("sweep study.yaml -o busy", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.yaml", "missing.yaml: cannot be read"),
        ("study.yaml --out jobs.swf/results", "cannot write the results to jobs.swf/results"),
        ("study.yaml --jobs 2 --dask none://", "--jobs is for this machine"),
        ("study.yaml --dask ' '", "expected an address"),
        ("study.yaml --dask none://", "as a Dask scheduler's address"),
    ],
)
def test_bad_usage_is_one_message_and_status_2(haizea, arguments, cause):
    [message] = haizea(f"sweep {arguments}", status=2).stderr.splitlines()
    assert cause in message
