"""The same reservations in Slurm and in our daemon, timed in turns.

Slurm is a slurmctld and a munged of this run's own, on loopback. Its nodes are powered-down cloud
nodes, which it can reserve and never contacts. One `scontrol` takes all commands on standard input, so
Slurm's time has no process start, and what scontrol takes to read a line is subtracted. That leaves the
munge credentials, the round trip and slurmctld's work. Slurm answers before it saves a reservation;
our daemon answers after.
"""

import getpass
import ipaddress
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from itertools import islice, tee
from statistics import median

from tests.bench.booking import HOSTS, fill, reservations, site
from tests.bench.measure import Figure, SkippedError, times_in_turns
from tests.support.daemon import wait_until

HELD, DAYS, ROUNDS = 3000, 30, 200
PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
CONFIGURATION = """\
ClusterName=bench
SlurmctldHost={machine}({address})
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny
SlurmUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldDebug=error
PrivateData=cloud
MailProg=/bin/true
SlurmdPort={no_port}
SlurmdTimeout=0
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=600
NodeName={name} CPUs={cpu} RealMemory={memory} State=CLOUD
PartitionName=all Nodes=ALL Default=YES
"""


class Scontrol:
    def __init__(self, process):
        self._process = process
        self._user = getpass.getuser()
        self._length = 0

    def reserve(self, request):
        start = datetime.fromisoformat(request["start"])
        end = start + timedelta(seconds=request["duration"])
        command = (
            f"create reservation Users={self._user} NodeCnt={request['numnodes']} "
            f"StartTime={start:%FT%T} EndTime={end:%FT%T}"
        )
        self._length = len(command)
        self._ask(command, "Reservation created")

    def read_a_line(self):
        """As long as a reservation's, but answered by scontrol itself."""
        self._ask("version".rjust(self._length), "slurm")

    def ping(self):
        self._ask("ping", "is UP")

    def _ask(self, command, success):
        print(command, file=self._process.stdin, flush=True)
        answers = (line for line in self._process.stdout if re.match("Reserv|Error|[Ss]lurm", line))
        answer = next(answers, "it ended")  # the other lines are prompts and echoes
        assert success in answer, f"scontrol {command}: {answer}"


def slurm(folder):
    with _controller(folder / "slurm") as (scontrol, output), site(folder / "site", HOSTS) as daemon:
        rpc, (ours, theirs) = daemon.rpc, tee(reservations(DAYS))
        fill(rpc, ours, HELD)
        for request in islice(theirs, HELD):
            scontrol.reserve(request)
        # A spare call after each booking absorbs what its server does after the reply.
        times = times_in_turns(
            ROUNDS,
            *(lambda: scontrol.reserve(next(theirs)), scontrol.ping, scontrol.read_a_line),
            *(rpc.test_func, lambda: rpc.create_lease(next(ours)), rpc.test_func, rpc.test_func),
        )
        held = output("show", "reservations").count("ReservationName=")
        assert held == len(rpc.get_leases({"keys": ["id"]})) == HELD + ROUNDS
        version = output("--version").split()[-1]
    reserved, _, reading, _, booked, _, unit = map(median, times)
    reserved -= reading
    costs = {"ours": booked, "Slurm": reserved, "left out for scontrol": reading}
    detail = ", ".join(f"{who} {cost * 1000:.2f} ms = {cost / unit:.1f}" for who, cost in costs.items())
    work = f"booking beside Slurm {version}, {HELD:,} held"
    yield Figure(work, booked / reserved, 1, "of Slurm's", f"{detail} test_func")


@contextmanager
def _controller(folder):
    """Yields an open scontrol, and a function that runs one for its output."""
    if not all(shutil.which(program, path=PATH) for program in ("slurmctld", "scontrol", "munged")):
        raise SkippedError("it needs Slurm: apt-get install slurmctld slurm-client munge")
    environment = {"PATH": PATH, "TZ": "UTC", "SLURM_CONF": str(_configure(folder))}
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "log", "pid", "seed")]

    def output(*words):
        return subprocess.run(["scontrol", *words], env=environment, capture_output=True, text=True).stdout

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command, ready=None, **streams):
            streams = streams or {"stdout": log, "stderr": log}
            process = stack.enter_context(subprocess.Popen(command, env=environment, text=True, **streams))
            stack.callback(process.terminate)
            if ready:
                wait_until(lambda: process.poll() is not None or ready(), command[0])
                assert process.poll() is None, (folder / "log").read_text()
            return process

        # Without --force, munged wants a folder that every user can enter.
        listening = folder / "munge.socket"
        start("munged", "--foreground", "--force", f"--socket={listening}", *files, ready=listening.exists)
        start("slurmctld", "-D", "-c", ready=lambda: "is UP" in output("ping"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        yield Scontrol(start("stdbuf", "-oL", "scontrol", **pipes)), output


def _configure(folder):
    machine = socket.gethostname()
    address = socket.gethostbyname(machine)
    if not ipaddress.ip_address(address).is_loopback:
        raise SkippedError(f"slurmctld would listen on {address}: /etc/hosts must put {machine} on loopback")
    with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as other:
        ports = {"port": one.getsockname()[1], "no_port": other.getsockname()[1]}
    (folder / "state").mkdir(parents=True)
    names = {"machine": machine.partition(".")[0], "address": address, "user": getpass.getuser()}
    path = folder / "slurm.conf"
    path.write_text(CONFIGURATION.format(folder=folder, **names, **ports, **HOSTS[0]))
    return path
