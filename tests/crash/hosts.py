"""Hosts that outlive the daemon: a process that knows what runs, and notes each command that is wrong.

A command is one line on a connection of its own, and the answer is its exit status.
"""

import json
import random
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

COUNT, CPU, MEMORY = 6, 4, 4096
ACTIONS = ("start", "stop", "suspend", "resume", "migrate", "status")
SLOW = 0.02  # of the commands, which outlast a restart or two

_CLIENT = """exec 3<>/dev/tcp/127.0.0.1/$0 || exit 2
echo $HAIZEA_ACTION $HAIZEA_HOST $HAIZEA_LEASE $HAIZEA_VM ${HAIZEA_CPU:-0} ${HAIZEA_MEM:-0} $HAIZEA_SOURCE >&3
read -r status <&3; exit ${status:-2}"""


class Guest(NamedTuple):
    host: str
    running: bool  # else it is saved; true while it boots, and until it is saved or gone
    cpu: int
    memory: int


class Report(NamedTuple):
    guests: dict[tuple[int, int], Guest]  # by the ids of the lease and the VM
    busy: set[str]  # the actions under way
    done: Counter[str]
    faults: list[str]


class Hosts:
    """The test's handle on the process."""

    def __init__(self, seed):
        command = [sys.executable, "-I", __file__, str(seed)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._port = int(self._process.stdout.readline())

    @property
    def config(self):
        commands = {action: ["bash", "-c", _CLIENT, str(self._port)] for action in ACTIONS}
        return {
            "hosts": [{"name": f"node[1-{COUNT}]", "cpu": CPU, "memory": MEMORY}],
            "driver": {"type": "command", **commands},
            "overheads": dict.fromkeys(("suspend_rate", "resume_rate", "network_rate"), MEMORY),
        }

    def report(self):
        with socket.create_connection(("127.0.0.1", self._port)) as link, link.makefile() as answer:
            link.sendall(b"report\n")
            guests, busy, done, faults = json.load(answer)
        return Report({tuple(vm): Guest(*guest) for vm, guest in guests}, set(busy), Counter(done), faults)

    def close(self):
        self._process.communicate()


class Machines:
    def __init__(self, seed):
        self._dice = random.Random(seed)
        self._lock = threading.Lock()
        self._guests = {}
        self._busy = []  # (action, host, VM)
        self._done = Counter()
        self._faults = []

    def report(self):
        with self._lock:
            busy = [action for action, _, _ in self._busy]
            return json.dumps([list(self._guests.items()), busy, self._done, self._faults])

    def obey(self, action, host, lease_id, vm_id, cpu, memory, source=""):
        vm = int(lease_id), int(vm_id)
        with self._lock:
            if action == "status":
                return 0 if self._guests.get(vm, ())[:2] == (host, True) else 3
            objections = list(self._objections(action, host, vm, source))
            if action in ("start", "resume"):
                self._guests[vm] = Guest(host, True, int(cpu), int(memory))
                objections += self._excess(host)
            self._faults += [f"{action} of VM {vm_id} of lease {lease_id} on {host}: {x}" for x in objections]
            self._busy.append((action, host, vm))
            dice = self._dice
            seconds = dice.uniform(2, 5) if dice.random() < SLOW else dice.uniform(0.02, 0.4)
        time.sleep(seconds)
        with self._lock:
            self._finish(action, host, vm)
        return 0

    def _objections(self, action, host, vm, source):
        yield from (f"a {other} is under way" for other, *target in self._busy if target == [host, vm])
        guest = self._guests.get(vm)
        needs = {"suspend": (host, True), "resume": (host, False), "migrate": (source, False), "start": None}
        if action in needs and needs[action] != (guest and guest[:2]):
            yield f"{'it is doubled: ' * (action == 'start')}it is {whereabouts(guest)}"

    def _excess(self, host):
        running = [guest for guest in self._guests.values() if guest[:2] == (host, True)]
        if sum(guest.cpu for guest in running) > CPU or sum(guest.memory for guest in running) > MEMORY:
            yield "the host is over capacity"

    def _finish(self, action, host, vm):
        self._busy.remove((action, host, vm))
        self._done[action] += 1
        if guest := self._guests.get(vm):
            if action in ("suspend", "migrate"):
                self._guests[vm] = guest._replace(host=host, running=False)
            elif action == "stop" and guest.host == host:
                del self._guests[vm]


def whereabouts(guest):
    return f"{'running' if guest.running else 'saved'} on {guest.host}" if guest else "nowhere"


def _serve(machines):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            words = self.rfile.readline().decode().split()
            answer = machines.report() if words == ["report"] else machines.obey(*words)
            with suppress(ConnectionError):
                self.wfile.write(f"{answer}\n".encode())

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 256

    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_address[1], flush=True)
    sys.stdin.read()  # which ends with the test, however that ends


if __name__ == "__main__":
    _serve(Machines(sys.argv[1]))
