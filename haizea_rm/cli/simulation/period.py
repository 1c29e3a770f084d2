"""The flags for a period of a simulation's clock."""

import click

from haizea_rm.cli.command import Declared
from haizea_rm.formats.values.basic import named
from haizea_rm.model.errors import InputError

_from = click.option(
    "--from", "since", default="0", metavar="TIME", help="Counted from 0: 7d, 36h. Default: 0."
)
_to = click.option("--to", "until", metavar="TIME", help="Counted from 0 too. Default: the end.")


def period_options(declared: Declared) -> Declared:
    return _from(_to(declared))


def parse_period(since: str, until: str | None) -> tuple[int, int | None]:
    from haizea_rm.formats.values.times import parse_duration

    start = named("--from", parse_duration, since)
    end = None if until is None else named("--to", parse_duration, until)
    if end is not None and end <= start:
        raise InputError("--to must be after --from")
    return start, end
