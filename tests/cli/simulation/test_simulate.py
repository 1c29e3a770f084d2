import csv
import json
from pathlib import Path

import pytest

TWO_JOBS_AND_A_DUD = """\
1 0 0 600 4 -1 -1 4 600 -1 1 1 1 1 1 1 -1 -1
2 0 0 600 4 -1 -1 4 600 -1 1 1 1 1 1 1 -1 -1
3 0 0  -1 4 -1 -1 4 600 -1 5 1 1 1 1 1 -1 -1
"""


@pytest.fixture(autouse=True)
def workloads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.swf").write_text(TWO_JOBS_AND_A_DUD)
    Path("class.lwf").write_text("0 3600 600 600 2 1 1024 0 lab.img 0\n")


def test_the_summary_is_readable_and_warnings_go_to_standard_error(haizea):
    result = haizea("simulate jobs.swf class.lwf --cpu 4")
    assert result.stdout.splitlines() == [
        "Leases:         3, of which 0 rejected and 0 cancelled",
        "Reservations:   1 kept, 0 rejected",
        "Best effort:    2 done",
        "All done after: 20m",
        "Mean wait:      5m",
        "Mean slowdown:  1.5",
        "Preemptions:    0 per lease",
    ]
    [warning] = result.stderr.splitlines()
    assert warning.startswith("Warning: jobs.swf")


def test_json_is_the_summary_file_and_flags_size_the_jobs(haizea):
    result = haizea("simulate jobs.swf --cpu 0.5 --mem 2G --out results/first --json")
    assert json.loads(result.stdout) == json.loads(Path("results/first/summary.json").read_text())
    leases = csv.DictReader(Path("results/first/leases.csv").read_text().splitlines())
    assert {(lease["cpu"], lease["mem"]) for lease in leases} == {("0.5", "2048")}


def test_a_summary_without_best_effort_work(haizea):
    assert haizea("simulate class.lwf").stdout.splitlines()[-1].split() == ["Best", "effort:", "0", "done"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.swf", "missing.swf"),
        ("class.lwf --mem lots", "--mem"),
        ("class.lwf --cpu 0", "--cpu"),
        ("class.lwf --config jobs.swf", "jobs.swf"),
        ("class.lwf --out jobs.swf/results", "jobs.swf/results"),
    ],
)
def test_bad_input_is_one_message_and_status_2(haizea, arguments, cause):
    [message] = haizea(f"simulate {arguments}", status=2).stderr.splitlines()
    assert cause in message
