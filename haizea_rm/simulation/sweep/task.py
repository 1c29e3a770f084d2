"""One run as a worker gets it: all its input by value, and a key that stands for that input."""

import json
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pydantic import BaseModel

import haizea_rm
from haizea_rm.formats.config.file import Config, load_config
from haizea_rm.formats.config.simulation import Simulation
from haizea_rm.model.errors import HaizeaError
from haizea_rm.model.workload import Workload
from haizea_rm.simulation.adjustment import adjusted
from haizea_rm.simulation.replay import replay

# A task has no more of a configuration than this: so no secret travels, and the key misses nothing.
_SIMULATED = ("hosts", "hosts_given", "policy", "overheads", "imaging", "admission", "plugins")
DATAFILE = "accounting.json"


class Task(NamedTuple):
    name: str
    key: str
    workloads: tuple[Workload, ...]
    config: Config


class Ending(NamedTuple):
    error: str = ""
    cpu_seconds: float = 0


Workers: TypeAlias = Callable[[Sequence[Task], Path], Generator[tuple[Task, Ending], None, None]]
"""Runs the tasks, each into the subfolder of its name, and yields them as they end. Closing it stops them."""


def task_for(name: str, workloads: Sequence[tuple[Workload, str]], config: Config) -> Task:
    """Each workload comes with its digest, as many tasks share it."""
    settings = {field: getattr(config, field) for field in _SIMULATED}
    settings["simulation"] = _writing_to(config.simulation, DATAFILE).model_copy(update={"workloads": ()})
    key = digest([code_digest(), [each for _, each in workloads], settings])
    return Task(name, key, tuple(each for each, _ in workloads), replace(load_config(None), **settings))


def perform(task: Task, out: Path) -> Ending:
    began = time.thread_time()
    try:
        simulation = _writing_to(task.config.simulation, str(out / DATAFILE))
        replay(adjusted(task.workloads, simulation), replace(task.config, simulation=simulation), out)
    except Exception as error:
        return failure(error)
    return Ending(cpu_seconds=round(time.thread_time() - began, 2))


def _writing_to(simulation: Simulation, datafile: str) -> Simulation:
    """Each run has a data file of its own."""
    accounting = simulation.accounting and simulation.accounting.model_copy(update={"file": datafile})
    return simulation.model_copy(update={"accounting": accounting})


def failure(error: BaseException) -> Ending:
    return Ending(str(error) if isinstance(error, HaizeaError) else f"{type(error).__name__}: {error}")


def digest(value: object) -> str:
    def plain(value: BaseModel | frozenset[str]) -> object:
        return value.model_dump() if isinstance(value, BaseModel) else sorted(value)

    return sha256(json.dumps(value, default=plain).encode()).hexdigest()


@cache
def code_digest() -> str:
    """Stands for the code that results depend on. A version number would miss an edited scheduler."""
    root = Path(haizea_rm.__file__).parent
    parts = ("model", "scheduler", "simulation", "formats/legacy")
    return digest(
        [path.read_text(encoding="utf-8") for part in parts for path in sorted((root / part).rglob("*.py"))]
    )
