"""What the driver remembers on disk, since no command can list a host's VMs.

Each VM has a folder for each host that may have something of it, from its first command until a
stop succeeds.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from haizea_rm.drivers.command.supervisor import read_record
from haizea_rm.drivers.group import vm_name
from haizea_rm.drivers.interface import DriverError, VmKey
from haizea_rm.model.hosts import Host


class Notes:
    def __init__(self, root: Path) -> None:
        self._root = root

    def folder(self, host: Host, vm: VmKey) -> Path:
        return self._host_folder(host) / f"{vm[0]}-{vm[1]}"

    def vms(self, host: Host) -> list[VmKey]:
        return self._keys(host, "")

    def kept(self, host: Host) -> list[VmKey]:
        return self._keys(host, "kept-")

    def note_kept(self, host: Host, vm: VmKey) -> None:
        (self._host_folder(host) / f"kept-{vm[0]}-{vm[1]}").touch()

    def name(self, host: Host, vm: VmKey) -> str:
        run = _read_number(self.folder(host, vm) / "run")
        return vm_name(*vm) + (f"-run{run}" if run > 1 else "")

    def number_run(self, host: Host, vm: VmKey, source: Host | None) -> None:
        """Each run of a VM whose disk is kept has its own name, so no command touches an earlier disk."""
        folder, runs = self.folder(host, vm), self._root / f"runs-{vm[0]}-{vm[1]}"
        if source and self.folder(source, vm).exists():
            run = _read_number(self.folder(source, vm) / "run") or 1
        elif _read_number(folder / "run"):
            return
        else:
            run = 1 if read_record(folder) else _read_number(runs) + 1
        if run > _read_number(runs):
            _write_durably(runs, str(run))
        _write_durably(folder / "run", str(run))

    def highest_id(self) -> int:
        """Of the leases that a command has run for."""
        return _read_number(self._root / "highest-id")

    def is_foreign(self, host: Host, vm: VmKey, booked: int) -> bool:
        """Whether the folder is of another lease with this id, as a copied state can have."""
        return bool(booked) and _read_number(self.folder(host, vm) / "booked") not in (0, booked)

    def open(self, host: Host, vm: VmKey, booked: int) -> None:
        """Before each command for the VM."""
        folder = self.folder(host, vm)
        self._root.mkdir(0o700, exist_ok=True)
        if vm[0] > self.highest_id():
            _write_durably(self._root / "highest-id", str(vm[0]))
        folder.mkdir(parents=True, exist_ok=True)
        if booked and not _read_number(folder / "booked"):
            (folder / "booked").write_text(str(booked))

    def _keys(self, host: Host, prefix: str) -> list[VmKey]:
        names = [
            re.fullmatch(rf"{prefix}(\d+)-(\d+)", each.name) for each in self._host_folder(host).glob("*")
        ]
        return [(int(name[1]), int(name[2])) for name in names if name]

    def _host_folder(self, host: Host) -> Path:
        return self._root / f"on-{quote(host.name, safe='')}"


@contextmanager
def using_notes() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DriverError("the daemon cannot keep its notes on VMs", str(error)) from None


def _read_number(file: Path) -> int:
    try:
        return int(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return 0


def _write_durably(file: Path, text: str) -> None:
    with open(file.with_suffix(".new"), "w") as new:
        new.write(text)
        new.flush()
        os.fsync(new.fileno())
    os.replace(new.name, file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
