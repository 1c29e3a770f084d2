"""Time zones, and the local times that their clock changes make unclear."""

import math
from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from haizea_rm.formats.values.basic import parse_text, shown, suggestion
from haizea_rm.model.errors import InputError


def timestamp(moment: datetime, zone: tzinfo) -> int:
    """A moment without a zone is in `zone`, and is refused if a clock change skips or repeats it."""
    if moment.tzinfo is None:
        first, second = moment.replace(tzinfo=zone, fold=0), moment.replace(tzinfo=zone, fold=1)
        shift = second.timestamp() - first.timestamp()
        if shift < 0:
            raise InputError(f"{moment} does not exist in {zone}: a clock change skips it")
        if shift > 0:
            raise InputError(
                f"{moment} occurs twice in {zone}, as a clock change repeats it, so it is ambiguous: "
                f"write {first.isoformat()} or {second.isoformat()}"
            )
        moment = first
    return math.floor(moment.timestamp())


def parse_zone(value: object) -> ZoneInfo:
    """A name from the IANA database, in any letter case."""
    name = parse_text(value)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        names = _zone_names()
    if known := names.get(name.lower().replace(" ", "_")):
        return ZoneInfo(known)
    hint = suggestion(name.title(), names.values()) if "/" in name else "expected a name like Europe/Madrid"
    raise InputError(f"unknown time zone {shown(name)}; {hint}")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
