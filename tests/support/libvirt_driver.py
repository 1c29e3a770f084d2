"""The libvirt driver on a reactor of its own, for tests that call it and wait."""

import threading
import uuid
from concurrent.futures import Future
from zoneinfo import ZoneInfo

import yaml
from twisted.internet.defer import Deferred
from twisted.internet.pollreactor import PollReactor

from haizea_rm.drivers.interface import VmSpec
from haizea_rm.drivers.libvirt import LibvirtDriver
from haizea_rm.formats.config.file import load_config
from haizea_rm.formats.requests.request import parse_request
from tests.support.daemon import PATIENCE
from tests.support.libvirt_hosts import COUNTER


class DrivenSite:
    """`site.start(spec)` waits for the driver's call; `site.begin("start", spec)` gives a Future."""

    def __init__(self, folder, config, site_id=None):
        self.site_id = site_id or uuid.uuid4().hex
        self.ended = []  # (VM, host's name, crash)
        self.interrupted = []  # (VM, host's name, cause)
        self.reconnections = []
        self.changes = []
        self._path = folder / f"{self.site_id}.yaml"
        self._reactor = PollReactor()
        self.driver = LibvirtDriver(self._reactor, self._load(config), self.site_id)
        self.driver.watch(self)
        self._thread = threading.Thread(target=self._reactor.run, args=[False], daemon=True)
        self._thread.start()

    def spec(self, host="a", lease_id=1, vm_id=1, **fields):
        fields = {"start": "best_effort", "duration": "1h", "mem": 16, "vmimage": COUNTER, **fields}
        request = self.driver.amend(parse_request(fields, 0, ZoneInfo("UTC")))
        return VmSpec(lease_id, vm_id, request.roles[0], self.hosts[host], request)

    def moved(self, spec, host):
        return spec._replace(host=self.hosts[host], source=spec.host)

    def vms(self, host):
        return dict(self.survey(self.hosts[host], []).vms)

    def images(self, host):
        return set(self.survey(self.hosts[host], []).images)

    def begin(self, call, *arguments):
        future = Future()

        def run():
            answer = Deferred.fromCoroutine(getattr(self.driver, call)(*arguments))
            answer.addCallbacks(future.set_result, lambda failure: future.set_exception(failure.value))

        self._reactor.callFromThread(run)
        return future

    def __getattr__(self, call):
        return lambda *arguments: self.begin(call, *arguments).result(2 * PATIENCE)

    def reconfigure(self, config):
        self._reactor.callFromThread(self.driver.reconfigure, self._load(config))

    def end(self):
        if self._thread.is_alive():
            self.close()
            self._reactor.callFromThread(self._reactor.stop)
            self._thread.join(PATIENCE)

    def vm_ended(self, vm, host, crash):
        self.ended.append((vm, host.name, crash))

    def vm_interrupted(self, vm, host, cause):
        self.interrupted.append((vm, host.name, cause))

    def changed(self, host):
        self.changes.append(host.name)

    def reconnected(self, host):
        self.reconnections.append(host.name)

    def _load(self, config):
        self._path.write_text(yaml.safe_dump(config))
        self.config = load_config(self._path)
        self.hosts = {host.name: host for host in self.config.hosts}
        return self.config.driver
