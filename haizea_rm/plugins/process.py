"""A worker, as its owner sees it."""

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import Any

from haizea_rm.model.settings.plugins import PluginSettings, Source
from haizea_rm.plugins.messages import LONGEST_MESSAGE, MAX_OUTPUT, Found, PluginError, one_line

START_LIMIT = 30  # seconds for Python itself to start, which is no plugin's doing
LEAST_LOAD_LIMIT = 2  # seconds for a file's imports, however short the limit of a call is
_WATCH_EVERY = 50  # milliseconds between looks at a worker that has not answered

_PROGRAM = """import sys
sys.path[:] = sys.argv[3:]
from haizea_rm.plugins.worker import main
main(int(sys.argv[1]), sys.argv[2])"""


class Process:
    """For one thread at a time; only `kill` may come from another."""

    def __init__(self, settings: PluginSettings) -> None:
        """Returns without waiting for it."""
        self.alive = True
        self.loaded: set[str] = set()
        self.warnings = ""  # what the last command wrote to standard error
        self._timeout = settings.timeout
        self._ready = False
        try:
            with ExitStack() as stack:
                self._line, theirs = map(stack.enter_context, socket.socketpair())
                self._answers = stack.enter_context(self._line.makefile("rb"))
                self._out, self._err = (stack.enter_context(TemporaryFile(buffering=0)) for _ in range(2))
                arguments = [str(theirs.fileno()), settings.folder, *map(os.path.abspath, sys.path)]
                self._child = stack.enter_context(
                    subprocess.Popen(
                        [sys.executable, "-X", "utf8", "-c", _PROGRAM, *arguments],
                        stdin=subprocess.PIPE,  # never written to: the worker ends when it closes
                        stdout=self._out,
                        stderr=self._err,
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,
                        env=os.environ | {"PYTHONUNBUFFERED": ""},
                    )
                )
                theirs.close()
                self._resources = stack.pop_all()
        except OSError as error:
            raise PluginError(f"no worker could be started: {error}") from None
        self._line.settimeout(START_LIMIT)
        self._poll = select.poll()
        self._poll.register(self._line, select.POLLIN)

    def load(self, source: Source) -> list[Found]:
        limit = max(self._timeout, LEAST_LOAD_LIMIT)
        found: list[Found] = self._command(("load", source.file, source.text), limit)
        self.loaded.add(source.file)
        return found

    def call(self, *arguments: object) -> Any:
        return self._command(("call", *arguments), self._timeout)

    def kill(self) -> None:
        """With its children, those too that have left its process group."""
        import psutil

        if not self.alive:
            return
        children = []
        with suppress(psutil.Error):
            children = psutil.Process(self._child.pid).children(recursive=True)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        for child in children:
            with suppress(psutil.Error):
                child.kill()

    def close(self) -> None:
        self.kill()
        self.alive = False
        self._resources.close()

    def _command(self, command: tuple[object, ...], limit: float) -> Any:
        try:
            if not self._ready:
                self._wait(START_LIMIT)
                self._ready = True
            # The files' positions are shared with the worker, and tell how much it has written.
            self._out.seek(0)
            self._err.seek(0)
            self._line.sendall(pickle.dumps(command))
            failure, result = self._wait(limit)
        except (PluginError, OSError, EOFError, pickle.UnpicklingError) as error:
            self._note_warnings()
            self.close()
            status = self._child.returncode
            ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            raise PluginError(error if isinstance(error, PluginError) else f"its process {ending}") from None
        self._note_warnings()
        if failure:
            raise PluginError(failure)
        return result

    def _wait(self, limit: float) -> Any:
        deadline = time.monotonic() + limit
        while not self._poll.poll(_WATCH_EVERY):
            if self._out.tell() + self._err.tell() > MAX_OUTPUT:
                raise PluginError(f"it printed more than {MAX_OUTPUT >> 20} MB")
            if time.monotonic() >= deadline:
                raise PluginError(f"it passed the time limit of {limit:g} s, and was killed")
        return pickle.load(self._answers)

    def _note_warnings(self) -> None:
        size = min(self._err.tell(), 4 * LONGEST_MESSAGE)
        self.warnings = (
            one_line(os.pread(self._err.fileno(), size, 0).decode(errors="replace")) if size else ""
        )
