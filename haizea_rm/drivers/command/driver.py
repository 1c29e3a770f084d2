"""The driver's calls, as commands.

Each VM has a folder for each host that may have something of it, from its first command until a
stop succeeds. So the driver knows its leftovers, though no command can list VMs.
"""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote
from weakref import WeakValueDictionary

from twisted.internet.defer import DeferredLock

from haizea_rm.drivers.calls import together
from haizea_rm.drivers.command.environment import about_guest, about_host
from haizea_rm.drivers.command.files import Files
from haizea_rm.drivers.command.programs import Programs
from haizea_rm.drivers.command.supervisor import Record, Result, read_record
from haizea_rm.drivers.interface import DriverError, Guest, Listener, Presence, Survey, VmKey
from haizea_rm.model.driver_settings import CommandSettings
from haizea_rm.model.hosts import Host
from haizea_rm.model.request import OnPreempt, Request

LONGEST_QUESTION = 15  # seconds for `health` and `status`
NOT_RUNNING = (1, 3)  # the exits of `status` that say so: test's and grep's, and systemctl's

_ADDRESS = re.compile(r"^[ \t]*address[ \t]*[=:][ \t]*([\w.:%@\[\]-]{1,255})\s*$", re.A | re.I | re.M)
_AFTER = {
    "start": Presence.RUNNING,
    "resume": Presence.RUNNING,
    "suspend": Presence.SAVED,
    "migrate": Presence.SAVED,
}


class CommandDriver:
    keeps_source = False

    def __init__(self, reactor: Any, settings: CommandSettings, records: Path) -> None:
        self.settings = settings
        self._records = records
        self._files = Files(records)
        self._programs = Programs(reactor)
        self._turns: WeakValueDictionary[Path, DeferredLock] = WeakValueDictionary()  # by a VM's folder
        self._addresses: dict[VmKey, tuple[str, str]] = {}  # with the name of its host

    def amend(self, request: Request) -> Request:
        if request.preemptible and request.on_preempt is OnPreempt.SUSPEND and not self.settings.suspend:
            note = "this site cannot save VMs, so if this lease is preempted it is requeued and starts afresh"
            return request._replace(on_preempt=OnPreempt.REQUEUE, note=note)
        return request

    def watch(self, listener: Listener) -> None:
        """Commands only answer. A VM's end is found by a survey, or told with `notify_event`."""

    def address(self, vm: VmKey) -> str:
        return self._addresses.get(vm, ("", ""))[0]

    async def start(self, guest: Guest) -> None:
        await self._on_guest("start", guest)

    async def suspend(self, guest: Guest) -> None:
        await self._on_guest("suspend", guest)

    async def migrate(self, guest: Guest) -> None:
        if guest.source:
            await self._on_guest("migrate", guest)
            shutil.rmtree(self._folder(guest.source, _key(guest)), ignore_errors=True)

    async def resume(self, guest: Guest) -> None:
        await self._on_guest("resume", guest)

    async def move(self, guest: Guest) -> None:
        raise DriverError("the command driver cannot move a running VM")

    async def stop(self, guest: Guest) -> None:
        """A command in flight ends first: killed, it might leave work going on at the host."""
        for host in filter(None, (guest.host, guest.source)):
            await self._on_guest("stop", guest._replace(host=host, source=None))

    async def transfer(self, image: str, size: int, hosts: Sequence[Host]) -> None:
        for host in hosts if self.settings.transfer else ():
            _require_success(await self._run("transfer", about_host(host, vmimage=image, vmimagesize=size)))

    async def evict(self, image: str, host: Host) -> None:
        """Hosts' caches are the `transfer` command's to tidy."""

    async def probe(self, host: Host) -> None:
        if self.settings.health:
            _require_success(await self._run("health", about_host(host)))

    async def survey(self, host: Host, expected: Sequence[Guest]) -> Survey:
        names = [re.fullmatch(r"(\d+)-(\d+)", folder.name) for folder in self._host_folder(host).glob("*")]
        keys = [(int(name[1]), int(name[2])) for name in names if name]
        records = {key: read_record(self._folder(host, key)) for key in keys}
        vms = {key: _presence(record) for key, record in records.items()}
        for key in map(_key, expected):
            if key not in self._addresses and (record := records.get(key)) and record["result"]:
                self._note_address(key, host, record["result"], record["environment"]["HAIZEA_ADDRESS"])
        asked = [guest for guest in expected if vms.get(_key(guest), Presence.RUNNING) is Presence.RUNNING]
        answers = await together(map(self._has_ended, asked))
        for guest, ended in zip(asked, answers, strict=True):
            # Without a record it may be saved, which `status` does not tell.
            idle = Presence.REMAINS if _key(guest) in vms else Presence.SAVED
            vms[_key(guest)] = idle if ended else Presence.RUNNING
        return Survey(vms)

    async def discard(self, vm: VmKey, host: Host) -> None:
        record = read_record(self._folder(host, vm))
        environment = record["environment"] if record else about_host(host, lease=vm[0], vm=vm[1])
        await self._on_vm("stop", vm, host, environment | {"HAIZEA_SOURCE": ""})

    async def close(self) -> None:
        """Commands in flight go on, and their results wait for the next run."""
        self._programs.close()

    async def _on_guest(self, action: str, guest: Guest) -> None:
        await self._on_vm(action, _key(guest), guest.host, about_guest(guest), guest)

    async def _on_vm(
        self, action: str, vm: VmKey, host: Host, environment: dict[str, str], guest: Guest | None = None
    ) -> None:
        folder = self._folder(host, vm)
        turn = self._turns.setdefault(folder, DeferredLock())
        async with turn:
            address = "" if action == "start" else self.address(vm)
            environment = environment | {"HAIZEA_ADDRESS": address} | self._files.prepare(folder, guest)
            result = await self._run(action, environment, str(folder))
            _require_success(result)
            if action == "stop":
                shutil.rmtree(folder, ignore_errors=True)
                if self._addresses.get(vm, ("", ""))[1] == host.name:
                    del self._addresses[vm]
            elif turn.waiting:  # only a stop overlaps another call
                raise DriverError("it was stopped meanwhile")
            else:
                self._note_address(vm, host, result, address)

    async def _run(self, action: str, environment: dict[str, str], vm_folder: str = "") -> Result:
        settings = self.settings
        if not getattr(settings, action):
            raise DriverError(f"the configuration has no {action} command")
        question = action in ("health", "status")
        return await self._programs.run(
            {
                "command": list(getattr(settings, action)),
                "environment": environment | {"HAIZEA_ACTION": action},
                "directory": settings.folder,
                "timeout": min(settings.timeout, LONGEST_QUESTION) if question else settings.timeout,
                "vm_folder": vm_folder,
                "status": list(settings.status) if _AFTER.get(action) is Presence.RUNNING else [],
            }
        )

    async def _has_ended(self, guest: Guest) -> bool:
        """Only on a clear answer from a healthy host: the lease is at stake."""
        with suppress(DriverError):
            vm = _key(guest)
            result = await self._run("status", about_guest(guest) | {"HAIZEA_ADDRESS": self.address(vm)})
            if self._addresses.get(vm, ("", ""))[1] == guest.host.name:
                self._note_address(vm, guest.host, result, self.address(vm))
            if result["code"] in NOT_RUNNING and not result["errors"]:
                await self.probe(guest.host)
                return True
        return False

    def _note_address(self, vm: VmKey, host: Host, result: Result, default: str) -> None:
        self._addresses[vm] = [default, *_ADDRESS.findall(result["output"])][-1], host.name

    def _host_folder(self, host: Host) -> Path:
        return self._records / f"on-{quote(host.name, safe='')}"

    def _folder(self, host: Host, vm: VmKey) -> Path:
        return self._host_folder(host) / f"{vm[0]}-{vm[1]}"


def _key(guest: Guest) -> VmKey:
    return guest.lease_id, guest.vm_id


def _presence(record: Record | None) -> Presence:
    if not record or not record["result"] or record["result"]["code"] != 0:
        return Presence.REMAINS
    return _AFTER.get(record["environment"]["HAIZEA_ACTION"], Presence.REMAINS)


def _require_success(result: Result) -> None:
    code = result["code"]
    if code is None:
        raise DriverError(result["errors"])
    if code:
        ending = f"exit status {code}" if code > 0 else f"killed by signal {-code}"
        raise DriverError(f"{result['errors']} ({ending})" if result["errors"] else ending)
