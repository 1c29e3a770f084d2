"""The highest lease id that a site has given, kept outside its SQLite state so that it outlives the file."""

import os
from contextlib import suppress
from pathlib import Path

from haizea_rm.store.database.sqlite_files import open_own

_DIGITS = 10  # of one width, so that one write replaces another whole


class IdMark:
    """It is written after the commit and never synced, so it may be behind the state, but not ahead."""

    def __init__(self, state: Path) -> None:
        self._state = state.resolve()
        self._descriptor: int | None = None

    def read(self, site_id: str) -> int:
        try:
            first, second = self._file(site_id).read_bytes().split()
            return int(first) if first == second else 0
        except (OSError, ValueError):
            return 0

    def write(self, site_id: str, highest: int) -> None:
        """Twice, so that a wrong byte is noticed."""
        with suppress(OSError):  # the commit stands
            if self._descriptor is None:
                self._descriptor = open_own(self._file(site_id), self._state, os.O_WRONLY)
            os.pwrite(self._descriptor, b"%*d\n" % (_DIGITS, highest) * 2, 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _file(self, site_id: str) -> Path:
        """Hidden, so that `mv haizea.db* old` leaves it."""
        return self._state.with_name(f".{self._state.name}.{site_id[:8]}.last-id")
