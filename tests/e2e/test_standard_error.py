"""What a driver's command writes to standard error is for operators only."""

import re
from base64 import b64encode
from urllib.request import Request, urlopen
from xmlrpc.client import Fault

import pytest

from tests.support.commands import shell
from tests.support.daemon import PATIENCE, wait_until

SECRET = "hunter2"
COMPLAIN = f"echo password {SECRET} >&2; exit 1"
SITE = {
    "auth": "tokens",
    "hosts": [{"name": "h[1-2]"}],
    "health": {"every": 1, "failures": 1},
    "driver": {
        "type": "command",
        "start": ["sh", "-c", COMPLAIN],
        "stop": ["true"],
        "health": ["sh", "-c", f"test $HAIZEA_HOST = h1 || {{ {COMPLAIN}; }}"],
    },
}


def page(daemon, name, path):
    credentials = b64encode(f"{name}:{daemon.tokens[name]}".encode()).decode()
    headers = {"Authorization": f"Basic {credentials}", "Accept": "text/html"}
    with urlopen(Request(daemon.url + path, headers=headers), timeout=PATIENCE) as reply:
        return reply.read().decode()


def test_operators_read_it_and_users_get_the_plain_cause(start_daemon):
    daemon = start_daemon(SITE)
    wait_until(lambda: not daemon.rpc.get_host("h2")["answers"], "h2 to be silent")
    with daemon.proxy(daemon.url_of("ana")) as ana:
        lease = ana.create_lease({"start": "now", "duration": "1h"})
        assert SECRET in daemon.wait_for(lease, "Fail")["reason"]
        assert "exit status 1" in ana.get_lease(lease)["reason"]
        too_large = {"start": "+1h", "duration": "1h", "numnodes": 8}
        answers = [ana.get_lease(lease), ana.get_leases({"finished": True}), ana.check_lease(too_large)]
        answers += ana.get_hosts(), ana.get_host("h2"), ana.get_status()
        for call, argument in (ana.create_lease, too_large), (ana.cancel_lease, lease):
            with pytest.raises(Fault) as refusal:
                call(argument)
            answers.append(refusal.value)
    assert SECRET not in repr(answers)
    for path in "/hosts", "/hosts/h2", f"/leases/{lease}":
        assert [SECRET in page(daemon, name, path) for name in ("op", "ana")] == [True, False], path
    for path in "/", "/status.json", "/metrics", "/health":
        assert SECRET not in page(daemon, "ana", path), path
    commands = f"haizea hosts; haizea host show h2; haizea show {lease}"
    shown = [shell(commands, daemon.url_of(name)).stdout for name in ("op", "ana")]
    assert [text.count(SECRET) for text in shown] == [3, 0]
    assert re.search(r"^2 +h2 .* down +not since 20", shown[1], re.MULTILINE)
