"""Runs the operator's programs from the reactor, each under a supervisor."""

import json
import os
import shutil
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, DeferredSemaphore
from twisted.internet.protocol import ProcessProtocol

from haizea_rm.drivers.command import supervisor
from haizea_rm.drivers.interface import DriverError
from haizea_rm.model.driver_settings import CommandSettings
from haizea_rm.model.errors import InputError

if TYPE_CHECKING:
    from haizea_rm.drivers.command.supervisor import Job, Result

MOST_AT_ONCE = 256
MOST_PER_HOST = 16  # far fewer, so that a hung host leaves room for the others

# Meant for the daemon alone: what systemd tells it, and a client's credentials.
_WITHHELD = (
    *("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"),
    *("CREDENTIALS_DIRECTORY", "HAIZEA_SERVER", "HAIZEA_TOKEN"),
)


def require_programs(settings: CommandSettings) -> None:
    for key, command in settings._asdict().items():
        if isinstance(command, tuple) and command and not shutil.which(program := command[0]):
            if "/" not in program:
                problem = f"is not on PATH; for a file beside the configuration, write ./{program}"
            else:
                problem = "is not executable: try chmod +x" if os.path.isfile(program) else "does not exist"
            raise InputError(f"driver.{key}: the program {program} {problem}")


class Programs:
    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._all = DeferredSemaphore(MOST_AT_ONCE)
        self._by_host: dict[str, DeferredSemaphore] = defaultdict(lambda: DeferredSemaphore(MOST_PER_HOST))

    async def run(self, job: "Job") -> "Result":
        async with self._by_host[job["environment"]["HAIZEA_HOST"]], self._all:
            exchange = _Exchange(json.dumps(job).encode())
            command = [sys.executable, "-I", "-S", supervisor.__file__]
            environment = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
            try:
                self._reactor.spawnProcess(exchange, command[0], command, environment)
            except OSError as error:
                raise DriverError(f"cannot start a process: {error.strerror}") from None
            answer = await exchange.answered
        try:
            result: Result = json.loads(answer)
        except ValueError:
            raise DriverError(f"the supervisor of {job['command'][0]} ended without a result") from None
        return result


class _Exchange(ProcessProtocol):
    def __init__(self, question: bytes) -> None:
        self.answered: Deferred[bytes] = Deferred()
        self._question = question
        self._answer = b""

    def makeConnection(self, transport: Any) -> None:  # noqa: N802
        transport.write(self._question)
        transport.closeStdin()

    def outReceived(self, data: bytes) -> None:  # noqa: N802
        self._answer += data

    def outConnectionLost(self) -> None:  # noqa: N802
        self.answered.callback(self._answer)
