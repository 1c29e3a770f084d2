"""What a command is told in files, as it can be larger than a variable may. They go with the VM's folder."""

from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from haizea_rm.drivers.command.notes import using_notes
from haizea_rm.drivers.command.supervisor import read_record
from haizea_rm.drivers.group import Group
from haizea_rm.drivers.interface import VmSpec

_USER_DATA = "user-data"


class Files:
    def __init__(self) -> None:
        self._lists: WeakKeyDictionary[Group, Path] = WeakKeyDictionary()  # where each was last written

    def prepare(self, folder: Path, spec: VmSpec | None) -> dict[str, str]:
        """Writes those of the guest, and returns the variables that name the folder's files."""
        user_data, members = folder / _USER_DATA, folder / "members"
        if spec and spec.request.user_data and not (read_record(folder) and user_data.exists()):
            user_data.write_text(spec.request.user_data, "utf-8")
        if spec and spec.group:
            self._list_members(spec.group, members)
        files = {"HAIZEA_USER_DATA_FILE": user_data, "HAIZEA_MEMBERS_FILE": members}
        return {name: str(file) if file.exists() else "" for name, file in files.items()}

    def _list_members(self, group: Group, file: Path) -> None:
        """By hard links: a copy for each of 10,000 VMs would take gigabytes."""
        new = file.with_suffix(".new")  # a command of the daemon's last run may be reading the old one
        new.unlink(missing_ok=True)
        with suppress(KeyError, OSError):  # none yet; or it has gone, or has all the links that it can
            new.hardlink_to(self._lists[group])
        if not new.exists():
            new.write_text("".join(f"{' '.join(map(str, member))}\n" for member in group.members), "utf-8")
            self._lists[group] = file
        new.replace(file)


def erase_user_data(folder: Path) -> None:
    """It often holds passwords, and the folder stays for as long as the VM's stop fails."""
    with using_notes():
        (folder / _USER_DATA).unlink(missing_ok=True)
