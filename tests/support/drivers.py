"""Drivers for tests: one that fails or hangs on demand, and a way to call a real one and wait."""

import shutil
import threading
from concurrent.futures import Future
from pathlib import Path
from zoneinfo import ZoneInfo

from twisted.internet.defer import Deferred
from twisted.internet.pollreactor import PollReactor

from haizea_rm.drivers.interface import DriverError, Presence, Survey, VmSpec
from haizea_rm.drivers.registry import make_driver
from haizea_rm.formats.config.file import load_config
from haizea_rm.formats.requests.request import parse_request
from tests.support.daemon import PATIENCE

EXAMPLE = Path(__file__).parents[2] / "etc/command-driver"


class ScriptedDriver:
    """Records its calls, and keeps account of the VMs that they would leave on hosts."""

    keeps_source = False

    def __init__(self, clock, inner=None):
        self.calls = []  # (time, kind, lease id, VM id)
        self.host_calls = []  # (time, kind, host's name)
        self.failing = set()  # (kind, VM id or host's name)
        self.unplugged = set()  # names of hosts on which every call fails
        self.hanging = set()  # kinds, or (kind, host's name)
        self.held = []  # a Deferred for each call that hangs
        self.vms = {}  # a Presence by (host's name, lease id, VM id)
        self.booked = {}  # each VM's stamp, by the same key
        self.kept = set()  # the same keys, of disks
        self.paused = {}  # the cause, by the same key
        self.platforms = {}  # by host's name
        self.urgent = []  # (kind, lease id) of each urgent call
        self.images = None
        self.listener = None
        self._clock = clock
        self.inner = inner

    def times(self, kind, lease_id):
        return [time for time, *call, _ in self.calls if call == [kind, lease_id]]

    def host_times(self, kind, name):
        return [time for time, *call in self.host_calls if call == [kind, name]]

    def amend(self, request):
        return request

    def reconfigure(self, *settings):
        pass

    def watch(self, listener):
        self.listener = listener

    def address(self, vm):
        return ""

    async def start(self, spec):
        await self._on_vm("start", spec, Presence.RUNNING)

    async def suspend(self, spec):
        await self._on_vm("suspend", spec, Presence.SAVED)

    async def migrate(self, spec):
        await self._on_vm("migrate", spec, Presence.SAVED)

    async def resume(self, spec):
        await self._on_vm("resume", spec, Presence.RUNNING)

    async def move(self, spec):
        await self._on_vm("move", spec, Presence.RUNNING)

    async def stop(self, spec):
        await self._on_vm("stop", spec, None)

    async def transfer(self, image, size, hosts):
        for host in hosts:
            await self._on_host("transfer", host)
        if self.inner:
            await self.inner.transfer(image, size, hosts)

    async def evict(self, image, host):
        await self._on_host("evict", host)

    async def probe(self, host):
        await self._on_host("probe", host)

    async def survey(self, host, expected):
        def here(values):
            return {(lease, vm): value for (name, lease, vm), value in values.items() if name == host.name}

        stamps = here(self.booked)
        foreign = {spec[:2] for spec in expected if stamps.get(spec[:2], spec.booked) != spec.booked}
        kept, platform = here(dict.fromkeys(self.kept)).keys(), self.platforms.get(host.name, "")
        found = Survey(here(self.vms), self.images, kept, here(self.paused), {}, foreign, 0, platform)
        await self._on_host("survey", host)
        return found

    async def discard(self, vm, host):
        await self._on_host("discard", host)
        self.vms.pop((host.name, *vm), None)

    async def close(self):
        pass

    async def _on_vm(self, kind, spec, presence):
        self.calls.append((self._clock.seconds(), kind, spec.lease_id, spec.vm_id))
        self.urgent += [(kind, spec.lease_id)] * spec.urgent
        await self._on_host(kind, spec.host, spec.vm_id)
        if self.inner:
            await getattr(self.inner, kind)(spec)
        key = spec.host.name, *spec[:2]
        if spec.keep_disk and key in self.vms:
            self.kept.add(key)
        source = None if kind == "migrate" and self.keeps_source else spec.source
        for host in filter(None, (source, spec.host)):
            for values in (self.vms, self.booked, self.paused):
                values.pop((host.name, *spec[:2]), None)
        if presence:
            self.vms[key], self.booked[key] = presence, spec.booked

    async def _on_host(self, kind, host, vm_id=None):
        self.host_calls.append((self._clock.seconds(), kind, host.name))
        if host.name in self.unplugged or {(kind, vm_id), (kind, host.name)} & self.failing:
            raise DriverError("no luck")
        if {kind, (kind, host.name)} & self.hanging:
            self.held.append(Deferred())
            await self.held[-1]


class Bench:
    """The configured driver on a reactor of its own. `bench.start(spec)` waits; `begin` gives a Future."""

    def __init__(self, config_path):
        config = load_config(config_path)
        self.folder = config_path.parent
        self.hosts = dict(zip("abc", config.hosts, strict=False))
        self._reactor = PollReactor()
        self.driver = make_driver(self._reactor, config.driver, config.overheads, "0" * 32, self.folder)
        self._thread = threading.Thread(target=self._reactor.run, args=[False], daemon=True)
        self._thread.start()

    def spec(self, host="a", lease_id=1, vm_id=1, **fields):
        fields = {"start": "best_effort", "duration": "1h", "mem": 16, **fields}
        request = self.driver.amend(parse_request(fields, 0, ZoneInfo("UTC")))
        return VmSpec(lease_id, vm_id, request.roles[0], self.hosts[host], request)

    def begin(self, call, *arguments):
        future = Future()

        def run():
            answer = Deferred.fromCoroutine(getattr(self.driver, call)(*arguments))
            answer.addCallbacks(future.set_result, lambda failure: future.set_exception(failure.value))

        self._reactor.callFromThread(run)
        return future

    def __getattr__(self, call):
        return lambda *arguments: self.begin(call, *arguments).result(PATIENCE)

    def end(self):
        self.close()
        self._reactor.callFromThread(self._reactor.stop)
        self._thread.join(PATIENCE)


def copy_example(folder):
    for name in ("haizea.yaml", "machine"):
        shutil.copy(EXAMPLE / name, folder)
    return folder / "haizea.yaml"
