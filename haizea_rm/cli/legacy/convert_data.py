"""`haizea-convert-data`."""

import csv
import sys
from pathlib import Path

import click

from haizea_rm.cli.command import command, json_option
from haizea_rm.cli.output import print_json
from haizea_rm.formats.files.spreadsheet import as_text
from haizea_rm.formats.values.basic import is_number, safe_text


@command(
    "haizea-convert-data",
    "haizea-convert-data -t per-run results/*.dat",
    'haizea-convert-data -t counter -c "Queue size" results/demo.dat',
)
@click.argument("paths", metavar="DATAFILE...", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option(
    "-t",
    "--type",
    "kind",
    type=click.Choice(["per-run", "per-lease", "counter"], case_sensitive=False),
    help="A row for each run, lease, or change of a counter.",
)
@click.option("-c", "--counter", metavar="NAME", help="Which counter.")
@click.option("-l", "--list-counters", is_flag=True, help="Print the counters' names.")
@click.option("-f", "--format", type=click.Choice(["csv"], case_sensitive=False), expose_value=False)
@json_option
def convert_data(
    paths: tuple[Path, ...], kind: str | None, counter: str | None, list_counters: bool, as_json: bool
) -> None:
    """Print what the probes measured, as CSV."""
    from haizea_rm.formats.legacy.datafile import counter_names, read_data, table

    runs = list(map(read_data, paths))
    if list_counters and as_json:
        print_json(counter_names(runs))
        return
    if list_counters:
        for name in counter_names(runs):
            click.echo(safe_text(name))
        return
    if kind is None:
        raise click.UsageError("Missing option '-t' / '--type'.")
    if (kind == "counter") != (counter is not None):
        raise click.UsageError("'--type counter' and '--counter NAME' go together.")
    columns, rows = table(runs, kind, counter or "")
    if as_json:
        print_json([{column: row.get(column) for column in columns} for row in rows])
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    return as_text(safe_text(value)) if isinstance(value, str) and not is_number(value) else value
