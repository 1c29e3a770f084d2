"""What one filter and one scorer add to a booking, in empty calls."""

from contextlib import ExitStack

from tests.bench.booking import reservations
from tests.bench.measure import Figure, medians_in_turns
from tests.support.daemon import Daemon
from tests.support.plugins import EXAMPLES, write_plugins

HOSTS = [{"name": "node[0001-1000]", "cpu": 4, "memory": 4096}]
ROUNDS = 300
TARGET = 5
PRINTING = """
class most:
    def do_filter(self, hosts, vm, args):
        print([host for host in hosts if not host.endswith("7")])

class by_number:
    def do_score(self, hosts, vm, args):
        print([(host, int(host[-4:])) for host in hosts])
"""


def plugins(folder):
    pairs = {
        "printing": {
            "folder": write_plugins(folder, rules=PRINTING),
            "filters": "most",
            "scores": "by_number",
        },
        "load-reading": {"folder": str(EXAMPLES), "filters": "max_vms", "scores": "even_spread"},
    }
    for name, settings in pairs.items():
        with ExitStack() as stack:
            daemons = []
            for side, config in ("without", {}), ("with", {"plugins": settings}):
                (place := folder / name / side).mkdir(parents=True)
                daemons.append(Daemon(place, {"hosts": HOSTS, **config}))
                stack.callback(daemons[-1].kill)
            # A spare call after each booking absorbs what the daemon does after its reply.
            works = [work for daemon in daemons for work in (_booker(daemon.rpc), daemon.rpc.test_func)]
            plain, _, advised, _, empty = medians_in_turns(ROUNDS, *works, daemons[-1].rpc.test_func)
        detail = f"{advised * 1000:.2f} ms less {plain * 1000:.2f} ms, against {empty * 1000:.2f} ms"
        yield Figure(
            f"{name} filter and scorer, 1,000 hosts", (advised - plain) / empty, TARGET, "test_func", detail
        )


def _booker(rpc):
    requests = reservations(days=30)
    return lambda: rpc.create_lease(next(requests))
