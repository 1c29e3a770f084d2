"""The templates, and how they spell times, sizes and states."""

from collections.abc import Mapping
from datetime import datetime, tzinfo

from jinja2 import Environment, PackageLoader, StrictUndefined

from haizea_rm.daemon.pages.visit import PAGE_LENGTH
from haizea_rm.daemon.schedule import Kind, title_of
from haizea_rm.formats.times import format_duration
from haizea_rm.formats.zones import timestamp
from haizea_rm.model.errors import InputError

MARKS = {  # so that colour is never the only sign
    Kind.RESERVED: "",
    Kind.RUNNING: "►",
    Kind.QUEUED: "≈",
    Kind.SUSPENDED: "‖",
    Kind.MAINTENANCE: "⊘",
    Kind.FINISHED: "✓",
}
_TYPES = {
    "AR": "Reservation",
    "IM": "Immediate",
    "BE": "Best effort",
    "DL": "Deadline",
    "MT": "Maintenance",
}


def templates(zone: tzinfo, static: Mapping[str, str]) -> Environment:
    environment = Environment(
        loader=PackageLoader("haizea_rm.daemon.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        zone=str(zone),
        static=static,
        marks=MARKS,
        types=_TYPES,
        title_of=title_of,
        page_length=PAGE_LENGTH,
        error="",
    )
    environment.filters.update(
        when=lambda time: when(time, zone),
        typed=lambda time: typed(time, zone),
        duration=lambda seconds: format_duration(int(seconds)),
        pair=lambda word: (word, word),
        size=lambda mb: f"{mb // 1024:,} GB" if mb and not mb % 1024 else f"{mb:,} MB",
        counted=lambda number, noun: f"{number:,.12g} {noun}{'' if number == 1 else 's'}",
        sentence=lambda text: f"{text[:1].upper()}{text[1:].removesuffix('.')}.",
    )
    return environment


def when(time: int | str | None, zone: tzinfo) -> str:
    """For reading. `time` is in seconds, or RFC 3339."""
    if time is None:
        return "—"
    moment = _moment(time, zone)
    return f"{moment:%a} {moment.day} {moment:%b %Y, %H:%M}"


def typed(time: int | str, zone: tzinfo) -> str:
    """For a form's field: with an offset only where a clock change repeats that time."""
    moment = _moment(time, zone)
    try:
        timestamp(moment.replace(tzinfo=None), zone)
    except InputError:
        return moment.isoformat(" ")
    return moment.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")


def _moment(time: int | str, zone: tzinfo) -> datetime:
    return datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time, zone)
