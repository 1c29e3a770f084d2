"""The libvirt driver on a reactor of its own, for tests that call it and wait."""

import uuid

import yaml

from haizea_rm.drivers.testing import DriverHarness
from haizea_rm.formats.config.file import load_config
from tests.support.libvirt_hosts import COUNTER


class DrivenSite(DriverHarness):
    """It also listens to the driver."""

    def __init__(self, folder, config, site_id=None):
        site_id = site_id or uuid.uuid4().hex
        self.ended = []  # (VM, host's name, crash)
        self.interrupted = []  # (VM, host's name, cause)
        self.reconnections = []
        self.changes = []
        self._path = folder / f"{site_id}.yaml"
        self._path.write_text(yaml.safe_dump(config))
        super().__init__(self._path, {"vmimage": COUNTER}, site_id)
        self.driver.watch(self)

    @property
    def hosts(self):
        return {host.name: host for host in self.config.hosts}

    def moved(self, spec, host):
        return spec._replace(host=self.hosts[host], source=spec.host)

    def vms(self, host):
        return dict(self.survey(self.hosts[host], []).vms)

    def images(self, host):
        return set(self.survey(self.hosts[host], []).images)

    def reconfigure(self, config):
        self._path.write_text(yaml.safe_dump(config))
        self.config = load_config(self._path)
        self.begin("reconfigure", self.config.driver.settings).result(self.timeout)

    def vm_ended(self, vm, host, crash):
        self.ended.append((vm, host.name, crash))

    def vm_interrupted(self, vm, host, cause):
        self.interrupted.append((vm, host.name, cause))

    def changed(self, host):
        self.changes.append(host.name)

    def reconnected(self, host):
        self.reconnections.append(host.name)
