"""Has the supervisor run the operator's programs."""

import json
import logging
import os
import shutil
import sys
from itertools import count
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ProcessProtocol

from haizea_rm.drivers.command import supervisor
from haizea_rm.drivers.command.settings import COMMANDS, CommandSettings
from haizea_rm.drivers.command.supervisor import CommandJob, Result
from haizea_rm.drivers.interface import DriverError
from haizea_rm.model.errors import InputError

log = logging.getLogger(__name__)

# Meant for the daemon alone: what systemd tells it, and a client's credentials.
_WITHHELD = (
    *("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"),
    *("CREDENTIALS_DIRECTORY", "HAIZEA_SERVER", "HAIZEA_TOKEN"),
)


def require_programs(settings: CommandSettings) -> None:
    for key in COMMANDS:
        if (command := getattr(settings, key)) and not shutil.which(program := command[0]):
            if "/" not in program:
                problem = f"is not on PATH; for a file beside the configuration, write ./{program}"
            else:
                problem = "is not executable: try chmod +x" if os.path.isfile(program) else "does not exist"
            raise InputError(f"driver.{key}: the program {program} {problem}")


class Programs:
    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._supervisor: _Supervisor | None = None
        self._closed = False

    async def run(self, job: CommandJob) -> Result:
        return await self._living_supervisor().ask(job)

    def close(self) -> None:
        self._closed = True
        if self._supervisor:
            self._supervisor.dismiss()

    def _living_supervisor(self) -> "_Supervisor":
        if self._closed:
            raise DriverError("the daemon is stopping")
        if not self._supervisor or self._supervisor.ended:
            command, protocol = [sys.executable, "-I", "-S", supervisor.__file__], _Supervisor()
            environment = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
            try:
                self._reactor.spawnProcess(protocol, command[0], command, environment)
            except OSError as error:
                raise DriverError(f"cannot start a process: {error.strerror}") from None
            self._supervisor = protocol
        return self._supervisor


class _Supervisor(ProcessProtocol):
    transport: Any

    def __init__(self) -> None:
        self.ended = False
        self._numbers = count()
        self._awaited: dict[int, Deferred[Result]] = {}
        self._unfinished_line = b""

    def ask(self, job: CommandJob) -> Deferred[Result]:
        number = next(self._numbers)
        self._awaited[number] = Deferred()
        self.transport.write(f"{json.dumps([number, job])}\n".encode())
        return self._awaited[number]

    def dismiss(self) -> None:
        self.transport.closeStdin()

    def outReceived(self, data: bytes) -> None:  # noqa: N802
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for number, result in map(json.loads, lines):
            self._awaited.pop(number).callback(result)

    def errReceived(self, data: bytes) -> None:  # noqa: N802
        log.error("the commands' supervisor says: %s", data.decode(errors="replace"))

    def outConnectionLost(self) -> None:  # noqa: N802
        self.ended = True
        for answer in self._awaited.values():
            answer.errback(DriverError("the command's supervisor ended without a result"))
