"""Tasks on this machine. Each has a process of its own, so that one that is killed spoils no other."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from pebble import ProcessExpired, concurrent

from haizea_rm.simulation.sweep.task import Ending, Task, failure, perform

_NAME = "sweep task"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    at_once: int, tasks: Sequence[Task], folder: Path
) -> Generator[tuple[Task, Ending], None, None]:
    # Not Pebble's ProcessPool: it forks from a thread, while this one may hold the lock of standard output.
    waiting = deque(tasks)
    running: dict[Future[Ending], Task] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                task = waiting.popleft()
                running[_start(task, folder / task.name)] = task
            wait(running, return_when=FIRST_COMPLETED)
            for future in [each for each in running if each.done()]:
                yield running.pop(future), _ending(future)
    finally:
        # Cancelling a future would not wait until its process has stopped writing.
        for process in multiprocessing.active_children():
            if process.name == _NAME:
                process.kill()
                process.join()


def _work(task: Task, out: Path) -> Ending:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Pebble's handler would hide the signal in a status
    threading.Thread(target=_end_with_parent, daemon=True).start()
    return perform(task, out)


# Forked, so that workloads are shared and not copied. Pebble leaves Ctrl-C to the parent.
_forked = concurrent.process(name=_NAME, context=multiprocessing.get_context("fork"))  # type: ignore[call-overload]
_start = _forked(_work)


def _ending(future: Future[Ending]) -> Ending:
    error = future.exception()
    if isinstance(error, ProcessExpired):
        status = error.exitcode or 0
        cause = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return Ending(f"its process {cause}")
    return failure(error) if error else future.result()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
