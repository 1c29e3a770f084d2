"""`haizea config`."""

from pathlib import Path

import click

from haizea_rm.cli.command import command, examples
from haizea_rm.cli.output import warn
from haizea_rm.model.errors import InputError

_EXAMPLE = "haizea config convert haizea.conf -o haizea.yaml"


@command("convert", _EXAMPLE)
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: standard output.",
)
def convert(path: Path, out: Path | None) -> None:
    """Write a Haizea 1.0 or 1.1 configuration as YAML that behaves the same."""
    import yaml

    from haizea_rm.formats.config.file import load_config
    from haizea_rm.formats.legacy.config import translate_file

    translation = translate_file(path)
    for warning in load_config(path).warnings:
        warn(f"Warning: {warning}")
    if translation.log_given and not translation.replays:
        warn("Warning: YAML has no logfile: in the background the log is ~/.haizea/haizea.log")
    text = yaml.safe_dump(translation.document, sort_keys=False, allow_unicode=True)
    if out is None or str(out) == "-":
        click.echo(text.encode(), nl=False)
    elif out.exists() and out.samefile(path):
        raise InputError(f"{out} is the input; give --out another name")
    else:
        try:
            out.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None


@click.group(commands=[convert], epilog=examples(_EXAMPLE))
def config() -> None:
    """Convert configurations."""
