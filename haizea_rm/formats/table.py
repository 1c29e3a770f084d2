"""Rows of numbers in a text file, as SWF and text LWF have them."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

from haizea_rm.formats.files import LineError
from haizea_rm.formats.values import is_number, shown
from haizea_rm.model.errors import InputError

MAX_ROW = 2000  # characters
MAX_TITLES = 10

_ROW = re.compile(r"^[^\S\n]*+([^\s;#,].*|,(?:,|[^\S\n])*+.+)", re.MULTILINE)  # neither empty nor a comment
_SEPARATOR = re.compile(r"[^\s,;]* *([,;])")
_FIELD = re.compile(r""""[^"]*"|'[^']*'|\S+""")
_WORD = re.compile(r"""[^\s,;"']+""")
_COMMENT = re.compile(r"\s[#;].*")
_QUOTES = "'\""

T = TypeVar("T")


class Table:
    """Fields have spaces or tabs between them, or else the comma or semicolon that the first row has."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self.warnings: tuple[str, ...] = ()
        for row in islice(_ROW.finditer(text), MAX_TITLES + 1):
            self._position = row.start()
            if not _is_title(row[1]):
                separator = _SEPARATOR.match(row[1])
                self._separator = separator[1] if separator else None
                self.first_row = self._split(row[1])
                return
            self.warnings += (f"line {self.line} is taken as a title: {shown(row[1].strip())}",)
        if first := _ROW.search(text):
            self._position = first.start()
            raise LineError(
                self.line, f"{shown(first[1])} does not begin an SWF, text LWF or XML LWF workload"
            )
        raise InputError("holds no requests")

    @property
    def line(self) -> int:
        """The number of the line being read."""
        return self._text.count("\n", 0, self._position) + 1

    def read(self, columns: int, parse: Callable[[list[str]], T]) -> Iterator[T]:
        """Each row, parsed. An InputError from `parse` gets the row's line."""
        for row in _ROW.finditer(self._text, self._position):
            self._position = row.start()
            text = row[1]
            fields = text.split(None, columns)
            if len(fields) != columns or self._separator or len(text) > MAX_ROW or '"' in text or "'" in text:
                fields = self._split(text)
            if len(fields) != columns:
                raise LineError(self.line, f"has {len(fields)} fields, but the first row has {columns}")
            try:
                yield parse(fields)
            except InputError as error:
                raise LineError(self.line, error) from None

    def _split(self, row: str) -> list[str]:
        """Allows for quotes, and for a comment at the end."""
        if len(row) > MAX_ROW:
            raise LineError(self.line, f"is longer than the limit of {MAX_ROW} characters")
        if self._separator:
            fields = row.rstrip(f" \t{self._separator}").split(self._separator)
        else:
            fields = _FIELD.findall(_COMMENT.sub("", row))
        return [field.strip().strip(_QUOTES) for field in fields]


def _is_title(row: str) -> bool:
    """Mostly words. A damaged row is still mostly numbers, and must not be skipped."""
    words = _WORD.findall(row, 0, MAX_ROW)
    numbers = sum(map(is_number, words))
    return numbers < 5 and 2 * numbers <= len(words)
