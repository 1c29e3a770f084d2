"""How much of this machine its owner leaves idle. What the daemon's VMs use counts as idle."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import psutil

from haizea_rm.model.resources import CORE, Resources

MB = 2**20

_VM_NAME = re.compile(r"\blease\d+-vm\d+\b")  # as in a libvirt domain's name, and in HAIZEA_VM_NAME


class _Use(NamedTuple):
    parent: int
    seconds: float  # of processor time, with that of its children that have ended
    memory: int  # bytes that it would give back


class Meter:
    def __init__(self) -> None:
        self.total = Resources((psutil.cpu_count() or 1) * CORE, psutil.virtual_memory().total // MB)
        self._vms, self._vm_cores = _vm_use(), 0.0
        self._time, self._idle_seconds = time.monotonic(), _idle_seconds()

    def idle(self) -> Resources:
        """Cores since the last reading, and memory now."""
        vms, now, idle_seconds = _vm_use(), time.monotonic(), _idle_seconds()
        elapsed, earlier = now - self._time, self._vms
        ended = {pid for pid in earlier if _ended_with_its_vm(pid, earlier, vms)}
        by_vms = sum(use.seconds for use in vms.values())
        by_vms -= sum(use.seconds for pid, use in earlier.items() if pid not in ended)
        # The last seconds of a VM that has ended cannot be read, and were not the owner's.
        vm_cores = by_vms / elapsed + (self._vm_cores if ended else 0)
        cpu = round(CORE * ((idle_seconds - self._idle_seconds) / elapsed + vm_cores))
        self._time, self._idle_seconds, self._vms, self._vm_cores = now, idle_seconds, vms, by_vms / elapsed
        mem = (psutil.virtual_memory().available + sum(use.memory for use in vms.values())) // MB
        return Resources(min(max(cpu, 0), self.total.cpu), min(mem, self.total.mem))


def _idle_seconds() -> float:
    times = psutil.cpu_times()
    return times.idle + getattr(times, "iowait", 0.0)


def _ended_with_its_vm(pid: int, earlier: dict[int, _Use], now: dict[int, _Use]) -> bool:
    """Otherwise it, or an ancestor that is left, still counts its seconds."""
    for _ in earlier:
        if pid in now or pid not in earlier:
            break
        pid = earlier[pid].parent
    return pid not in now


def _vm_use() -> dict[int, _Use]:
    """By process id."""
    uses = {}
    for process in _vm_processes():
        with suppress(psutil.Error), process.oneshot():
            times, held = process.cpu_times(), process.memory_info()
            seconds = times.user + times.system + times.children_user + times.children_system
            memory = held.rss - getattr(held, "shared", 0)  # mapped files count as available already
            uses[process.pid] = _Use(process.ppid(), seconds, memory)
    return uses


def _vm_processes() -> set[psutil.Process]:
    """Those with a VM's name in their command line or environment, and their descendants."""
    children, pending = defaultdict(list), []
    for process in psutil.process_iter(["ppid", "cmdline", "environ"]):  # None where it may not be read
        info = process.info
        children[info["ppid"]].append(process)
        if _VM_NAME.search(" ".join(info["cmdline"] or ())) or "HAIZEA_VM_NAME" in (info["environ"] or ()):
            pending.append(process)
    found = set()
    while pending:
        found.add(process := pending.pop())
        pending += children.pop(process.pid, [])
    return found
