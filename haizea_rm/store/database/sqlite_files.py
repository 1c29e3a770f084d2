"""The files beside a SQLite state, and who owns them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from haizea_rm.model.errors import ConflictError

LOG, LOG_INDEX, LOCK = "-wal", "-shm", ".lock"
RESCUED = ".rescued"  # what a daemon had when its file was taken away
OVERWRITTEN = ".overwritten"  # an empty file, which says that the log is not this state's


def beside(state: Path, suffix: str) -> Path:
    return Path(f"{state.resolve()}{suffix}")


def hand_over(file: Path | int, state: Path) -> None:
    """What root makes goes to the owner of the state, or else of its folder, so no service is locked out."""
    if os.geteuid() == 0:
        owner = (state if state.exists() else state.resolve().parent).stat()
        with suppress(PermissionError):  # as on NFS
            os.chown(file, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(file, int))


def open_own(file: Path, state: Path, flags: int) -> int:
    """A descriptor of a file beside the state, which is made if need be."""
    try:
        descriptor = os.open(file, flags | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(file, flags | os.O_NOFOLLOW)
    hand_over(descriptor, state)
    return descriptor


@contextmanager
def lock(state: Path) -> Iterator[None]:
    """The lock dies with the process. It has a file of its own, which is there before the state is."""
    file = beside(state, LOCK)
    try:
        descriptor = open_own(file, state, os.O_RDONLY)
    except PermissionError:  # root's; a daemon that holds it has also locked the state itself
        file.unlink(missing_ok=True)
        descriptor = open_own(file, state, os.O_RDONLY)
    try:
        take_lock(descriptor, state)
        yield
    finally:
        os.close(descriptor)


def take_lock(descriptor: int, state: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ConflictError(
            f"the state file {state} is in use: another daemon is already running on it"
        ) from None


@contextmanager
def draft_in(folder: Path | None) -> Iterator[Path]:
    """An empty, private file, which is deleted unless it is moved."""
    with TemporaryDirectory(prefix=".haizea-", dir=folder) as scratch:
        draft = Path(scratch, "state.db")
        draft.touch(0o600)
        yield draft


def put_in_place(draft: Path, target: Path) -> None:
    draft.rename(target)
    sync(target.absolute().parent)


def sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
