"""Reads the sections and tables of the manual's pages."""

import re

from tests.support.commands import ROOT

_FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
_TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


def sections(page):
    """The text under each heading, up to the next heading of any level, without code blocks."""
    text = _FENCED.sub("", (ROOT / "docs" / page).read_text())
    _, *parts = re.split(r"^#+ (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def tables(text):
    """Each table as its header's cells and its rows' cells."""
    for table in _TABLE.findall(text):
        header, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        assert all(len(row) == len(header) for row in rows), table
        yield header, rows


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def first_column(text):
    """The code spans in the first column of the text's tables."""
    return {name for _, rows in tables(text) for row in rows for name in code_spans(row[0])}
