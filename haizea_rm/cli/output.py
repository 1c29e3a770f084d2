"""Writing to a terminal or a pipe. Nothing is cut to fit, and users' text stays text."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

import click

from haizea_rm.formats.values.basic import safe_text

Row = TypeVar("Row")


def warn(message: str) -> None:
    click.echo("\n".join(map(safe_text, message.split("\n"))), err=True)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2, default=datetime.isoformat))


def print_fields(fields: Mapping[str, object]) -> None:
    """One labelled line for each value that is not empty; a list takes a line for each item."""
    fields = {label: value for label, value in fields.items() if value not in ("", [])}
    width = max(map(len, fields), default=0) + 2
    for label, value in fields.items():
        lines = value if isinstance(value, list) else [value]
        text = ("\n" + " " * width).join(safe_text(str(line)) for line in lines)
        click.echo(click.style(f"{label}:".ljust(width), bold=True) + text)


def print_table(columns: Mapping[str, Callable[[Row], object]], rows: Sequence[Row]) -> None:
    """One line for each row. A column that is empty in every row is left out."""
    # rich's own tables shorten cells to fit, and take seconds over 10,000 rows.
    from rich.cells import cell_len

    padded = []
    for title, value_of in columns.items():
        cells = [safe_text(str(value_of(row))) for row in rows]
        if any(cells):
            cells = [title, *(cell or "-" for cell in cells)]
            width = max(map(cell_len, cells))
            padded.append([cell + " " * (width - cell_len(cell)) for cell in cells])
    header, *lines = ("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
    click.echo("\n".join([click.style(header, bold=True), *lines]))


def print_rows(
    columns: Mapping[str, Callable[[Row], object]], rows: Sequence[Row], as_json: bool, if_empty: str
) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table(columns, rows)
    else:
        click.echo(if_empty)
