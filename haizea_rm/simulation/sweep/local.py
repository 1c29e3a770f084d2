"""Tasks on this machine. Each has a process of its own, because a pool breaks whole when one is killed."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from haizea_rm.simulation.sweep.task import Ending, Task, perform

_PROCESSES = multiprocessing.get_context("fork")  # so workloads are shared, not copied


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    at_once: int, tasks: Sequence[Task], folder: Path
) -> Generator[tuple[Task, Ending], None, None]:
    waiting = deque(tasks)
    running: dict[Connection, tuple[Task, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                task = waiting.popleft()
                answer, process = _start(task, folder / task.name)
                running[answer] = task, process
            ready = wait(running)
            for answer in [each for each in running if each in ready]:
                task, process = running.pop(answer)
                yield task, _ending(answer, process)
    finally:
        for answer, (_, process) in running.items():
            process.kill()
            process.join()
            answer.close()


def _start(task: Task, out: Path) -> tuple[Connection, BaseProcess]:
    reader, writer = _PROCESSES.Pipe(duplex=False)
    with closing(writer):
        process = _PROCESSES.Process(target=_work, args=(task, out, writer), daemon=True)
        process.start()
    return reader, process


def _ending(answer: Connection, process: BaseProcess) -> Ending:
    try:
        ending: Ending | None = answer.recv()
    except EOFError:
        ending = None
    answer.close()
    process.join()
    status = process.exitcode or 0
    cause = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return ending or Ending(f"its process {cause}")


def _work(task: Task, out: Path, answer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops us
    threading.Thread(target=_end_with_parent, daemon=True).start()
    answer.send(perform(task, out))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
