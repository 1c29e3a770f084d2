"""The slowest answer while one of two real hosts hangs, from its first moment until its work has moved."""

import shutil
import time
from importlib.util import find_spec

from tests.bench.measure import Figure, SkippedError
from tests.support.daemon import Daemon, wait_until
from tests.support.libvirt_hosts import COUNTER, Lab

TARGET = 100  # milliseconds
REQUEST = {"duration": "10m", "mem": 16, "vmimage": COUNTER}


def frozen_host(folder):
    if not (find_spec("libvirt") and shutil.which("virsh") and shutil.which("tini")):
        raise SkippedError("libvirt is not installed: `make test-libvirt` installs it")
    with Lab() as lab:
        config = lab.config(timeout=5) | {"auth": "tokens", "health": {"every": 1, "failures": 2}}
        daemon = Daemon(folder, config)
        try:
            times = sorted(_time_calls(lab, daemon))
        finally:
            daemon.kill()
    detail = f"of {len(times):,} calls; median {times[len(times) // 2]:.1f} ms"
    yield Figure("slowest call with a host frozen", times[-1], TARGET, "ms", detail)


def _time_calls(lab, daemon):
    rpc, times = daemon.rpc, []

    def timed(call, *arguments):
        began = time.perf_counter()
        answer = call(*arguments)
        times.append(1000 * (time.perf_counter() - began))
        return answer

    def has_moved():
        timed(rpc.cancel_lease, timed(rpc.create_lease, REQUEST | {"start": "+1d"}))
        timed(rpc.get_hosts)
        return [lease["vms"][0]["host"] for lease in timed(rpc.get_leases) if lease["vms"]] == ["b"] * 3

    daemon.wait_for(rpc.create_lease(REQUEST | {"start": "best_effort"}), "Active")
    rpc.create_lease(REQUEST | {"start": "+1h"})
    with lab.a.frozen():
        timed(rpc.create_lease, REQUEST | {"start": "best_effort"})  # whose start hangs there
        wait_until(has_moved, "the leases to move")
    return times
