"""`haizea report`."""

from importlib.util import find_spec
from pathlib import Path

import click

from haizea_rm.cli.command import command
from haizea_rm.cli.output import print_fields, warn
from haizea_rm.cli.simulation.period import parse_period, period_options
from haizea_rm.model.errors import InputError


@command(
    "report",
    "haizea report arrival responsive --out report.html --charts charts",
    "haizea report results --from 7d --to 8d",
)
@click.argument("folders", metavar="DIR...", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    metavar="FILE",
    help="The page. Default: report.html.",
)
@click.option(
    "--charts",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write each chart here too, as a file of its own.",
)
@click.option(
    "--format",
    "chart_format",
    type=click.Choice(["svg", "png"], case_sensitive=False),
    help="Of the files in --charts. Default: svg.",
)
@period_options
def report(
    folders: tuple[Path, ...],
    out: Path,
    charts: Path | None,
    chart_format: str | None,
    since: str,
    until: str | None,
) -> None:
    """Draw the results of simulations, on one HTML page.

    DIR is the --out of `haizea simulate`, or a folder of such folders, as a sweep's is.
    --from and --to zoom the charts over time.
    """
    start, end = parse_period(since, until)
    if chart_format and not charts:
        raise click.UsageError("--format needs --charts DIR.")
    if out.suffix.lower() not in (".html", ".htm"):  # so it never lands on a result
        raise InputError(f"--out: {out} is to be an HTML page; end its name in .html")
    if not find_spec("matplotlib"):
        raise InputError("charts need matplotlib: install it with pip install 'haizea_rm[charts]'")
    from haizea_rm.simulation.report.page import build_report
    from haizea_rm.simulation.report.runs import find_runs

    runs = find_runs(folders, lambda warning: warn(f"Warning: {warning}"))
    made = build_report(runs, start, end, (chart_format or "svg") if charts else None)
    if made.omitted:
        warn(f"Warning: {made.omitted}")
    files = {out: made.page.encode()}
    if charts:
        files |= {charts / name: image for name, image in made.charts.items()}
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
    print_fields({"Page": out, "Charts": f"{len(made.charts)} in {charts}" if charts else ""})
