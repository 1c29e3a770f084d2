"""`haizea sweep`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from haizea_rm.cli.command import REFUSED, command, json_option
from haizea_rm.cli.output import print_fields, print_json, warn
from haizea_rm.formats.values.basic import safe_text
from haizea_rm.model.errors import InputError

if TYPE_CHECKING:
    from haizea_rm.simulation.sweep.engine import Result
    from haizea_rm.simulation.sweep.task import Workers

_FOLDER = click.Path(file_okay=False, path_type=Path)


@command("sweep", "haizea sweep study.yaml", "haizea sweep study.yaml --dask tcp://head:8786")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=_FOLDER,
    metavar="DIR",
    help="Keep the results here. Default: results/ and FILE's name.",
)
@click.option("--data", type=_FOLDER, metavar="DIR", help="Find the workloads here. Default: FILE's folder.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="How many runs at once. Default: one for each core.",
)
@click.option("--dask", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@json_option
def sweep(
    path: Path, out: Path | None, data: Path | None, jobs: int | None, dask: str | None, as_json: bool
) -> None:
    """Simulate every combination of workloads and settings.

    FILE is YAML, or a multi-configuration of Haizea. Finished runs are kept, so the same command goes on
    where it stopped. Exit status 1 if any run failed.
    """
    from haizea_rm.formats.legacy.ini import is_ini
    from haizea_rm.formats.sweep.file import load_sweep
    from haizea_rm.formats.sweep.legacy import load_multi
    from haizea_rm.simulation.sweep.engine import run_sweep
    from haizea_rm.simulation.sweep.folder import TABLE

    multi = is_ini(path)
    runs, warnings = load_multi(path, data) if multi else (load_sweep(path, data), [])
    for run in runs:
        warnings += [
            *run.config.warnings,
            *run.config.simulation.replaced_by([file.path for file in run.files]),
        ]
    for warning in dict.fromkeys(warnings):
        warn(f"Warning: {warning}")
    out = out or Path("results", path.stem)
    with _progress(len(runs)) as (settled, tell):
        results = run_sweep(runs, out, _workers(jobs, dask, tell), settled, tell, datafiles=multi)
    failed = sum(result.status == "failed" for result in results)
    if as_json:
        print_json([result.row() for result in results])
    else:
        kept = sum(result.kept for result in results)
        tally = f"{len(results) - kept - failed} done, {kept} kept from before, {failed} failed"
        print_fields({"Runs": tally, "Results": out / TABLE})
    if failed:
        click.get_current_context().exit(REFUSED)


def _workers(jobs: int | None, dask: str | None, tell: Callable[[str], None]) -> "Workers":
    if dask is None:
        from haizea_rm.simulation.sweep.local import run_locally, usable_cores

        return partial(run_locally, jobs or usable_cores())
    if jobs:
        raise InputError("--jobs is for this machine: with --dask, the cluster's size decides")
    if not dask.strip():
        raise InputError("--dask: expected an address such as tcp://head:8786")
    if not find_spec("distributed"):
        raise InputError("--dask needs the extra of that name: pip install 'haizea_rm[dask]'")
    from haizea_rm.simulation.sweep.cluster import run_on_cluster

    return partial(run_on_cluster, dask.strip(), tell)


@contextmanager
def _progress(total: int) -> Iterator[tuple[Callable[["Result"], None], Callable[[str], None]]]:
    """A bar on a terminal, and elsewhere a line for each run. Yields what takes results and messages."""
    if not sys.stderr.isatty():
        numbers = count(1)

        def log(result: "Result") -> None:
            warn(f"[{next(numbers)}/{total}] {_describe(result)}")

        yield log, warn
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # Without a thread that refreshes it, as runs are forked.
    console = Console(stderr=True)
    with Progress(
        "Running", BarColumn(), MofNCompleteColumn(), console=console, transient=True, auto_refresh=False
    ) as bar:
        task = bar.add_task("", total=total)

        def tell(message: str) -> None:
            console.out(safe_text(message), highlight=False)

        def advance(result: "Result") -> None:
            if result.error:
                tell(_describe(result))
            bar.update(task, advance=1, refresh=True)

        yield advance, tell


def _describe(result: "Result") -> str:
    if result.error:
        return f"{result.name} failed: {result.error}"
    return f"{result.name} {'kept' if result.kept else 'done'}"
