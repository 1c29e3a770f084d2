"""A small sweep, and its results."""

import csv
from pathlib import Path

STUDY = """\
workloads:
  alone: jobs.swf
  booked: [jobs.swf, class.lwf]
config:
  hosts: [{name: "node[1-4]", cpu: 1, memory: 1G}]
settings:
  scheduling.suspension: [all, none]
"""
RUNS = ["alone_suspension-all", "alone_suspension-none", "booked_suspension-all", "booked_suspension-none"]


def swf(*jobs):
    """Each job is its arrival, run time and VMs."""
    return "".join(
        f"{number} {arrival} 0 {seconds} {vms} -1 -1 {vms} {seconds} -1 1 1 1 1 1 1 -1 -1\n"
        for number, (arrival, seconds, vms) in enumerate(jobs, 1)
    )


def write_study(folder):
    (folder / "study.yaml").write_text(STUDY)
    (folder / "jobs.swf").write_text(swf((0, 3000, 4), (10, 600, 2)))
    (folder / "class.lwf").write_text("100 1000 600 600 4 1 1024 0 lab.img 0\n")


def table(out="results/study"):
    return list(csv.DictReader(Path(out, "results.csv").read_text().splitlines()))


def outputs(folder):
    """All but the receipts, which tell the time taken."""
    return {
        path.relative_to(folder): path.read_bytes()
        for path in Path(folder).rglob("*.*")
        if path.is_file() and path.name != "run.json"
    }
