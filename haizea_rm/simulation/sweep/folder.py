"""A sweep's folder: the runs that have finished, and the table of all."""

import csv
import fcntl
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from haizea_rm.formats.files.spreadsheet import as_text
from haizea_rm.model.errors import ConflictError, InputError
from haizea_rm.simulation.sweep.task import DATAFILE, Ending, Task

TABLE = "results.csv"
_RECEIPT = "run.json"
_LONGEST_NAME = 200  # bytes


def folder_names(names: Iterable[str]) -> list[str]:
    """Safe in a path and a shell, and all different, even where letter case does not count."""
    taken: dict[str, str] = {}
    for position, name in enumerate(names, 1):
        safe = re.sub(r"[^\w.+%-]+", "-", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
        safe = safe.lstrip(".-") or "run"
        if safe.casefold() in taken:
            safe = f"{safe}@{position}"
        taken[safe.casefold()] = safe
    return list(taken.values())


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._runs = path / "runs"
        self.unfinished = path / ".unfinished"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other sweeps out, and clears away what is unfinished."""
        try:
            self._runs.mkdir(parents=True, exist_ok=True)
            lock = (self._path / ".lock").open("w")
        except OSError as error:
            raise InputError(f"cannot write the results to {self._path}: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError(f"another sweep is writing to {self._path}") from None
            shutil.rmtree(self.unfinished, ignore_errors=True)
            self.unfinished.mkdir(exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.unfinished, ignore_errors=True)

    def summary(self, task: Task) -> dict[str, float] | None:
        """None unless this very task has finished, and its files are whole."""
        run = self._runs / task.name
        try:
            receipt = json.loads((run / _RECEIPT).read_bytes())
            if receipt["key"] != task.key or receipt["sizes"] != _sizes(run, receipt["sizes"]):
                return None
            return dict(json.loads((run / "summary.json").read_bytes()))
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def keep(self, task: Task, ending: Ending) -> dict[str, float]:
        """Moves its files into place, with the receipt last, and returns its summary."""
        source, run = self.unfinished / task.name, self._runs / task.name
        run.mkdir(exist_ok=True)
        (run / _RECEIPT).unlink(missing_ok=True)
        names = [path.replace(run / path.name).name for path in sorted(source.iterdir())]
        receipt = {"key": task.key, "cpu_seconds": ending.cpu_seconds, "sizes": _sizes(run, names)}
        (run / _RECEIPT).write_text(f"{json.dumps(receipt, indent=2)}\n")
        return dict(json.loads((run / "summary.json").read_bytes()))

    def copy_datafile(self, name: str, copy: Path) -> None:
        with suppress(shutil.SameFileError):
            shutil.copyfile(self._runs / name / DATAFILE, copy)

    def write_table(self, rows: Sequence[Mapping[str, object]]) -> None:
        draft = self.unfinished / f".{TABLE}"
        columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: key == "error")
        lines: list[Sequence[object]] = [columns, *([row.get(key) for key in columns] for row in rows)]
        with draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(
                [as_text(cell) if isinstance(cell, str) else cell for cell in line] for line in lines
            )
        draft.replace(self._path / TABLE)


def _sizes(folder: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: (folder / name).stat().st_size for name in names}
