"""Notices when a running daemon's state file is deleted, replaced or overwritten. SQLite would write on."""

import logging
import os
import secrets
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from haizea_rm.store.database import sqlite_files
from haizea_rm.store.database.highest_id import IdMark

log = logging.getLogger(__name__)

_HEADER = struct.Struct(">16xHB9xI28xi")
HEADER_SIZE = _HEADER.size
_WITH_LOG = 2


class Header(NamedTuple):
    """Of a SQLite file: https://sqlite.org/fileformat2.html#the_database_header"""

    page_size: int
    write_version: int
    pages: int
    user_version: int

    @classmethod
    def read(cls, descriptor: int) -> "Header":
        return cls(*_HEADER.unpack(os.pread(descriptor, HEADER_SIZE, 0).ljust(HEADER_SIZE, b"\0")))

    @property
    def has_log(self) -> bool:
        """A backup has none."""
        return self.write_version == _WITH_LOG


class HeldFile:
    """`cp` keeps a file's inode, so the file is also known by a stamp in its header.

    A new stamp is committed after each checkpoint, and reaches the file with the next. So an earlier
    copy of the file either has an older stamp, or is the same as the file.
    """

    def __init__(self, path: Path, descriptor: int, database: sqlite3.Connection) -> None:
        self.id_mark = IdMark(path)
        self.overwritten = False  # then nothing that is read can be trusted
        self._path, self._descriptor, self._database = path, descriptor, database
        self._stamp_in_file = Header.read(descriptor).user_version
        self._stamp = self._next_stamp = self._pragma("user_version")
        self._data_version = self._pragma("data_version")
        names = [
            str(path.absolute()),
            *(str(sqlite_files.beside(path, end)) for end in (sqlite_files.LOG, sqlite_files.LOG_INDEX)),
        ]
        self._inodes = {name: os.stat(name).st_ino for name in names}
        self._sizes = [0, 0]  # of the file and its log
        self._rescued = sqlite_files.beside(path, sqlite_files.RESCUED)
        self._marker = sqlite_files.beside(path, sqlite_files.OVERWRITTEN)
        self._rescue_outcome = ""
        self._is_rescued = False

    def trouble(self) -> str:
        """Why a commit would not be there after a restart; empty if it would."""
        if not self.overwritten:
            sizes = []
            for name, inode in self._inodes.items():
                try:
                    found = os.stat(name)
                except OSError:
                    return f"{name} has been deleted or moved"
                if found.st_ino != inode:
                    return f"{name} has been replaced"
                sizes.append(found.st_size)
            self.overwritten = not self._is_intact(*sizes[:2])
        return f"{self._path} has been overwritten" if self.overwritten else ""

    def stamp(self) -> None:
        """Outside a transaction."""
        if self._stamp == self._stamp_in_file:
            if self._next_stamp == self._stamp:  # else an attempt failed, and may have been committed
                self._next_stamp = secrets.randbelow(2**31 - 1) + 1
            self._database.execute(f"PRAGMA user_version={self._next_stamp}")
            self._stamp = self._next_stamp

    def note_checkpoint(self) -> None:
        """After whatever may have made one. From then on the stamp before it is a stranger's."""
        if Header.read(self._descriptor).user_version == self._stamp:
            self._stamp_in_file = self._stamp

    def look(self) -> str:
        """Like `trouble`, and saves what can be saved. The next start refuses to go on without it."""
        with suppress(sqlite3.Error):
            # The `.restore` of SQLite's shell goes through the log.
            if not self.trouble() and self._pragma("user_version") not in (self._stamp, self._next_stamp):
                self.overwritten = True
        trouble = self.trouble()
        if trouble and not self._is_rescued:
            self._rescue(trouble)
        elif not trouble and self._is_rescued:
            with suppress(OSError):
                self._rescued.unlink(missing_ok=True)
                self._is_rescued, self._rescue_outcome = False, ""
        return trouble

    def empty_log(self) -> bool:
        """False if a reader, such as a backup, still needs it. It waits for none."""
        timeout = self._pragma("busy_timeout")
        self._pragma("busy_timeout=0")
        try:
            return not self._pragma("wal_checkpoint(TRUNCATE)")
        finally:
            self._sizes[1] = 0
            self.note_checkpoint()
            self._pragma(f"busy_timeout={timeout}")

    def _is_intact(self, size: int, log_size: int) -> bool:
        header, stamps = Header.read(self._descriptor), (self._stamp_in_file, self._stamp, self._next_stamp)
        if not header.has_log or header.user_version not in stamps:
            return False
        if size < self._sizes[0] and size < header.pages * header.page_size:
            return False
        if log_size < self._sizes[1] and not self._has_log_been_folded(header):
            return False
        self._stamp_in_file, self._sizes = header.user_version, [size, log_size]
        return True

    def _has_log_been_folded(self, header: Header) -> bool:
        """By another program's checkpoint, which has then brought the latest stamp into the file."""
        try:
            before, self._data_version = self._data_version, self._pragma("data_version")
        except sqlite3.Error:
            return False
        return before != self._data_version and header.user_version == self._stamp

    def _rescue(self, trouble: str) -> None:
        try:
            if self.overwritten:
                os.close(sqlite_files.open_own(self._marker, self._path, os.O_RDONLY))
                outcome = "Stop the daemon, and restore a backup with `haizea restore FILE --replace`"
            else:
                with sqlite_files.draft_in(self._rescued.parent) as draft:
                    copy_whole(self._database, draft)
                    sqlite_files.hand_over(draft, self._path)
                    sqlite_files.put_in_place(draft, self._rescued)
                outcome = (
                    "All that it held is saved. Put the file back, or stop the daemon and run "
                    f"`haizea restore {self._rescued} --replace`"
                )
            self._is_rescued = True
        except (OSError, sqlite3.Error) as error:
            outcome = f"Only this daemon has the state now, and it goes on trying to save it: {error}"
        if outcome != self._rescue_outcome:
            log.error("%s. %s", trouble, outcome)
        self._rescue_outcome = outcome

    def _pragma(self, text: str) -> int:
        return int(self._database.execute(f"PRAGMA {text}").fetchall()[0][0])


def copy_whole(database: sqlite3.Connection, target: Path) -> None:
    """Into one file, which can be read without writing."""
    with closing(sqlite3.connect(target)) as copy:
        database.backup(copy)  # in one step, which holds up no writer
        copy.execute("PRAGMA journal_mode=DELETE")
