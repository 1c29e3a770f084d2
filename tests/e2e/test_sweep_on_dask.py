import json
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, launcher, shell
from tests.support.daemon import PATIENCE, wait_until
from tests.support.sweeps import outputs, table, write_study


class Cluster:
    """Real Dask processes on loopback. From their own folder, the sweep's relative paths lead nowhere."""

    def __init__(self, folder):
        self._folder = folder
        self.processes = []

    def start_scheduler(self):
        self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        announcement = self._folder / "scheduler.json"
        wait_until(lambda: announcement.exists() and announcement.read_text().endswith("}"))
        self.address = json.loads(announcement.read_text())["address"]

    def start_worker(self):
        self._start("worker", self.address, "--nthreads", "1", "--no-nanny")

    def _start(self, *arguments):
        on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *on_loopback]
        self.processes.append(subprocess.Popen(command, cwd=self._folder))


@pytest.fixture
def cluster(tmp_path, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cluster")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(folder))
    write_study(tmp_path)
    cluster = Cluster(folder)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_what_this_machine_gives_even_for_a_run_that_fails(cluster, tmp_path):
    for name, nodes in ("small.lwf", 2), ("large.lwf", 3):
        (tmp_path / name).write_text(
            f"""<lease-workload><site><resource-types names="CPU Memory"/><nodes><node-set numnodes="{nodes}">
            <res type="CPU" amount="100"/><res type="Memory" amount="1024"/></node-set></nodes></site>
            <lease-requests/></lease-workload>"""
        )
    (tmp_path / "study.yaml").write_text(
        "workloads: [[small.lwf, large.lwf], jobs.swf, [jobs.swf, class.lwf]]\n"
        "config: {images.transfers: true, simulation.images: {count: 2, size: 1G}}\n"
        "settings: {simulation.seed: [1, 2]}"
    )
    command = [*launcher("haizea"), "sweep", "study.yaml", "--out", "there", "--dask", cluster.address]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            assert sweep.stderr.readline().startswith("Waiting for a worker")
            cluster.start_worker()
            cluster.start_worker()
            assert sweep.wait(PATIENCE) == 1
        finally:
            sweep.kill()
    rows = table(tmp_path / "there")
    assert [row["status"] for row in rows] == ["failed"] * 2 + ["done"] * 4
    assert "different sites" in rows[0]["error"]
    shell("haizea sweep study.yaml --out here", folder=tmp_path)
    assert outputs(tmp_path / "there") == outputs(tmp_path / "here")
    assert "4 kept from before" in shell("haizea sweep study.yaml --out there", folder=tmp_path).stdout
