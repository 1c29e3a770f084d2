"""A daemon in the background, one for each user.

It holds a lock on its pid file for as long as it lives, so a stale file names nobody.
"""

import fcntl
import os
import select
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import psutil

from haizea_rm.formats.legacy import HOME
from haizea_rm.model.errors import ConflictError, InputError, NotFoundError

STOP_PATIENCE = 60  # seconds
_POLL = 0.05


def home() -> Path:
    return Path(os.path.expanduser(HOME)).resolve()


def start(config: Path, log: Path) -> str:
    """Returns once it serves, with a line that says where. If it cannot, raises its own error."""
    home().mkdir(mode=0o700, exist_ok=True)
    with (home() / "haizea.pid").open("a+") as pid_file:
        if not _lock(pid_file):
            raise ConflictError("a daemon is already running in the background; end it with `haizea --stop`")
        pid_file.truncate(0)
        with (
            _open_log(log) as log_file,
            TemporaryDirectory(prefix="haizea-") as folder,
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices,
        ):
            notices.bind(
                address := f"{folder}/notify"
            )  # the daemon says that it is ready as it would to systemd
            earlier = log_file.seek(0, os.SEEK_END)
            daemon = subprocess.Popen(
                [sys.executable, "-P", "-m", "haizea_rm", "serve", "--config", config.absolute()],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
                env=os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": ""},
            )
            print(daemon.pid, file=pid_file, flush=True)
            try:
                status = _await_ready(daemon, notices)
            except BaseException:
                daemon.terminate()
                raise
            if status is None:
                pid_file.truncate(0)
                log_file.seek(earlier)
                raise _failure(daemon.returncode, log_file.read().decode(errors="replace"))
    return f"Started process {daemon.pid}, {status}. Its log is {log}."


def stop() -> None:
    """Returns once it has ended."""
    nobody = NotFoundError("no daemon of yours is running in the background")
    path = home() / "haizea.pid"
    if not path.exists():
        raise nobody
    with path.open() as pid_file:
        if _lock(pid_file):
            raise nobody
        with suppress(psutil.NoSuchProcess):
            daemon = _holder(path, pid_file.read().strip())
            daemon.terminate()
            for _ in range(int(STOP_PATIENCE / _POLL)):
                if _lock(pid_file):
                    return
                with suppress(psutil.TimeoutExpired):
                    daemon.wait(_POLL)
            raise ConflictError(f"process {daemon.pid} is still stopping after {STOP_PATIENCE} s")


def _holder(path: Path, pid: str) -> psutil.Process:
    with suppress(ValueError, OverflowError, psutil.Error):
        process = psutil.Process(int(pid))
        if any(file.path == str(path.resolve()) for file in process.open_files()):
            return process
    raise ConflictError(f"{path} does not name the daemon that holds it, so nothing was stopped")


def _lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _open_log(path: Path) -> IO[bytes]:
    """Haizea's default is in a folder where anyone could have put a link."""
    try:
        return open(path, "a+b", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o600))
    except OSError as error:
        raise InputError(
            f"cannot write the log {path}: {error.strerror}. Set `logfile` to another file"
        ) from None


def _await_ready(daemon: "subprocess.Popen[bytes]", notices: socket.socket) -> str | None:
    while daemon.poll() is None:
        if select.select([notices], [], [], _POLL)[0]:
            ready, _, status = notices.recv(4096).decode().partition("\nSTATUS=")
            if ready == "READY=1":
                return status
    return None


def _failure(status: int, logged: str) -> InputError | ConflictError:
    _, found, message = logged.rpartition("Error: ")
    message = message.strip() if found else f"the daemon ended with status {status}\n{logged}".strip()
    return InputError(message) if status == 2 else ConflictError(message)
