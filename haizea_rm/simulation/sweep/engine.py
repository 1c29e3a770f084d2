"""Running a list of named runs, whatever file they came from."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from haizea_rm.formats.legacy.datafile import prepare
from haizea_rm.formats.sweep.file import Run, WorkloadFile
from haizea_rm.formats.workloads.workload import read_workload
from haizea_rm.model.errors import InputError
from haizea_rm.model.workload import Workload
from haizea_rm.simulation.sweep.folder import SweepFolder, folder_names
from haizea_rm.simulation.sweep.task import Workers, digest, task_for


@dataclass
class Result:
    name: str  # of its folder
    labels: Mapping[str, str]
    status: Literal["unfinished", "done", "failed"] = "unfinished"
    kept: bool = False  # from an earlier sweep
    summary: Mapping[str, float] = field(default_factory=dict)
    error: str = ""

    def row(self) -> dict[str, object]:
        figures = {key: value for key, value in self.summary.items() if key not in self.labels}
        return {"run": self.name, **self.labels, "status": self.status, **figures, "error": self.error}


def run_sweep(
    runs: Sequence[Run],
    out: Path,
    workers: Workers,
    settled: Callable[[Result], None],
    warn: Callable[[str], None],
    datafiles: bool = False,
) -> list[Result]:
    """Runs what `out` does not have yet, and writes the table there, even if it is interrupted.

    With `datafiles`, each run's data file is also copied to where its configuration says.
    """
    folder, read = SweepFolder(out), _reader(warn)
    names = folder_names(run.name for run in runs)
    results = {name: Result(name, run.labels) for name, run in zip(names, runs, strict=True)}
    copies = {
        name: Path(run.config.simulation.accounting.file)
        for name, run in zip(names, runs, strict=True)
        if datafiles and run.config.simulation.accounting
    }
    for copy in copies.values():
        prepare(copy)
    with folder.held():
        tasks = []
        for result, run in zip(results.values(), runs, strict=True):
            try:
                task = task_for(result.name, [read(file) for file in run.files], run.config)
            except InputError as error:
                result.status, result.error = "failed", str(error)
            else:
                if (summary := folder.summary(task)) is None:
                    tasks.append(task)
                    continue
                result.status, result.summary, result.kept = "done", summary, True
            settled(result)
        try:
            if tasks:
                with closing(workers(tasks, folder.unfinished)) as endings:
                    for task, ending in endings:
                        result = results[task.name]
                        if ending.error:
                            result.status, result.error = "failed", ending.error
                        else:
                            result.status, result.summary = "done", folder.keep(task, ending)
                        settled(result)
        finally:
            folder.write_table([result.row() for result in results.values()])
            for name, copy in copies.items():
                if results[name].status == "done":
                    folder.copy_datafile(name, copy)
    return list(results.values())


def _reader(warn: Callable[[str], None]) -> Callable[[WorkloadFile], tuple[Workload, str]]:
    """Gives a file's workload and digest. Each is read once, even a faulty one."""

    @cache
    def attempt(file: WorkloadFile) -> tuple[Workload, str] | str:
        try:
            workload = read_workload(*file)
        except InputError as error:
            return str(error)
        for warning in workload.warnings:
            warn(f"Warning: {warning}")
        return workload, digest([workload.jobs, workload.hosts])

    def read(file: WorkloadFile) -> tuple[Workload, str]:
        if isinstance(found := attempt(file), str):
            raise InputError(found)
        return found

    return read
