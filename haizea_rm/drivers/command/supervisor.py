"""Runs one of the operator's programs: a job comes as JSON on standard input, and its result goes out.

It is a process of its own so that it outlives a daemon that is killed. The program is then still
held to its time limit, its result is still recorded, and the next daemon's command for that VM waits
for it. To start quickly it imports little, and nothing from the package.
"""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time

RECORD = "record.json"  # in a VM's folder: the last job's environment and, once it has ended, its result
KEPT = 500  # bytes, from each end of an output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    class Job(TypedDict):
        command: list[str]
        environment: dict[str, str]  # on top of this process's
        directory: str
        timeout: float
        vm_folder: str  # empty if the command changes no VM
        status: list[str]  # if given, it is asked before a repetition, which it forbids by succeeding

    class Result(TypedDict):
        code: int | None  # None if it did not exit by itself
        output: str
        errors: str


class Pipe:
    """Keeps both ends of what a program writes."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe()
        self.open = True
        self._kept = b""

    def fileno(self) -> int:
        return self.reader

    def read(self) -> None:
        data = os.read(self.reader, 1 << 20)  # all that a pipe holds
        self.open = bool(data)
        self._kept += data
        if len(self._kept) > 2 * KEPT:
            self._kept = self._kept[:KEPT] + b"\n...\n" + self._kept[-KEPT:]

    def text(self) -> str:
        return self._kept.decode(errors="replace").strip()


def read_ready(pipes: list[Pipe], seconds: float | None) -> None:
    for ready in select.select([pipe for pipe in pipes if pipe.open], [], [], seconds)[0]:
        ready.read()


def run(job: "Job", pipes: list[Pipe]) -> "Result":
    output, errors = Pipe(), Pipe()
    pipes += output, errors
    try:
        process = subprocess.Popen(
            job["command"],
            cwd=job["directory"],
            env=os.environ | job["environment"],
            stdin=subprocess.DEVNULL,
            stdout=output.writer,
            stderr=errors.writer,
            start_new_session=True,
        )
    except OSError as error:
        return {"code": None, "output": "", "errors": f"cannot run {job['command'][0]}: {error.strerror}"}
    finally:
        os.close(output.writer)
        os.close(errors.writer)
    deadline = time.monotonic() + job["timeout"]
    while process.poll() is None and (left := deadline - time.monotonic()) > 0:
        # Its exit is what counts: a child in the background may hold the pipes open.
        read_ready(pipes, min(left, 0.05 if output.open or errors.open else 0.002))
    read_ready(pipes, 0)
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        late = f"timed out after {job['timeout']:g} s"
        return {"code": None, "output": "", "errors": f"{late}: {errors.text()}" if errors.text() else late}
    return {"code": process.returncode, "output": output.text(), "errors": errors.text()}


def read_record(vm_folder: str) -> "dict[str, Any]":
    try:
        with open(os.path.join(vm_folder, RECORD)) as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return {}


def write_record(job: "Job", result: "Result | None") -> None:
    path = os.path.join(job["vm_folder"], RECORD)
    with open(f"{path}.new", "w") as file:
        json.dump({"environment": job["environment"], "result": result}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


def run_once(job: "Job", pipes: list[Pipe]) -> "Result":
    """Unless it is the VM's last job over again, and that did its work."""
    record, environment = read_record(job["vm_folder"]), job["environment"]
    if record and record["environment"]["HAIZEA_ACTION"] == environment["HAIZEA_ACTION"]:
        earlier: Result | None = record["result"]
        if earlier and earlier["code"] == 0:
            return earlier
        asking = job.copy()
        asking.update({"command": job["status"], "environment": environment | {"HAIZEA_ACTION": "status"}})
        if job["status"] and (status := run(asking, pipes))["code"] == 0:
            write_record(job, earlier or status)  # a failure stands, even if the VM runs
            return earlier or status
    write_record(job, None)
    result = run(job, pipes)
    write_record(job, result)
    return result


def supervise(job: "Job", pipes: list[Pipe]) -> "Result":
    if not job["vm_folder"]:
        return run(job, pipes)
    lock = os.open(job["vm_folder"], os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return run_once(job, pipes)
    finally:
        os.close(lock)


def main() -> None:
    os.setsid()  # Ctrl-C is for the daemon alone
    pipes: list[Pipe] = []
    try:
        result = supervise(json.load(sys.stdin), pipes)
    except OSError as error:
        result = {"code": None, "output": "", "errors": f"cannot keep the VM's record: {error}"}
    try:  # noqa: SIM105 - contextlib is slow to import
        os.write(1, json.dumps(result).encode())
    except BrokenPipeError:
        pass  # the daemon is gone
    os.close(1)
    os.close(2)
    while any(pipe.open for pipe in pipes):  # else a child in the background would die of its next write
        read_ready(pipes, None)


if __name__ == "__main__":
    main()
