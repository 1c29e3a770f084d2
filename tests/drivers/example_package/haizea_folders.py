"""A driver whose hosts are folders, and whose VMs are files in them."""

from twisted.internet.threads import deferToThreadPool

from haizea_rm.drivers.api import (
    Driver,
    DriverConfig,
    DriverError,
    FilePath,
    HostGroup,
    Presence,
    Survey,
    Text,
)


class FoldersHostGroup(HostGroup):
    root: FilePath


class FoldersConfig(DriverConfig):
    host_model = FoldersHostGroup

    contents: Text = "a VM"

    @classmethod
    def driver_class(cls):
        return FoldersDriver

    def settings(self, site):
        folders = {host.name: site.folder / group.root / host.name for host, group in site.hosts()}
        return folders, self.contents


class FoldersDriver(Driver):
    def __init__(self, reactor, settings, context):
        self.reactor = reactor
        self.site_id = context.site_id
        self.folders = {}
        self.reconfigure(settings)

    def reconfigure(self, settings):
        folders, self.contents = settings
        self.folders |= folders  # a host that was removed may still have VMs to stop

    async def start(self, spec):
        name = self.name((spec.lease_id, spec.vm_id))
        await self.on_host(spec.host, lambda folder: (folder / name).write_text(self.contents))

    async def stop(self, spec):
        await self.discard((spec.lease_id, spec.vm_id), spec.host)

    async def discard(self, vm, host):
        await self.on_host(host, lambda folder: (folder / self.name(vm)).unlink(missing_ok=True))

    async def probe(self, host):
        await self.on_host(host, lambda folder: folder.stat())

    async def survey(self, host, expected):
        files = await self.on_host(host, lambda folder: list(folder.iterdir()))
        ours = [file.name.split("-") for file in files if file.name.startswith(self.site_id)]
        return Survey({(int(lease_id), int(vm_id)): Presence.RUNNING for _, lease_id, vm_id in ours})

    def name(self, vm):
        return f"{self.site_id}-{vm[0]}-{vm[1]}"

    async def on_host(self, host, work):
        """The work may block, so it runs in a thread."""
        if host.name not in self.folders:
            raise DriverError(f"{host.name} is not in the configuration")
        pool = self.reactor.getThreadPool()
        try:
            return await deferToThreadPool(self.reactor, pool, work, self.folders[host.name])
        except OSError as error:
            raise DriverError(f"{host.name} cannot be reached", str(error)) from None
