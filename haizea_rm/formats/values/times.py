"""Times and durations, in whole seconds."""

import math
import re
from datetime import datetime, tzinfo
from decimal import Decimal

from haizea_rm.formats.values.basic import NUMBER, shown, spelling, unreadable
from haizea_rm.formats.values.zones import timestamp
from haizea_rm.model.errors import InputError
from haizea_rm.model.request import END_OF_TIME, UNLIMITED

_A_TIME = "a time such as '2027-03-01 14:00', 'tomorrow 14:00' or '+2h'"
_A_DURATION = "a duration such as 3600 (seconds), 01:30:00, 90m, 2h30m or 3d"
_UNITS = {
    604800: "w|wks?|weeks?",
    86400: "d|days?",
    3600: "h|hrs?|hours?",
    60: "m|mins?|minutes?",
    1: "s|secs?|seconds?",
}
_SECONDS = re.compile(f"({NUMBER})")
_CLOCK = re.compile(r"(\d+):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?", re.ASCII)
_DAYS_AND_CLOCK = re.compile(
    r"(\d+)(?::| ?(?:d|days?),? )([01]?\d|2[0-3]):([0-5]?\d):([0-5]?\d(?:\.\d+)?)", re.ASCII
)
_WITH_UNITS = re.compile(
    "".join(rf"(?:({NUMBER}) ?(?:{names})(?:, | and | )?)?" for names in _UNITS.values())
)
_ISO_PERIOD = re.compile(
    rf"p(?:({NUMBER})w)?(?:({NUMBER})d)?(?:t(?:({NUMBER})h)?(?:({NUMBER})m)?(?:({NUMBER})s)?)?"
)
_DURATIONS = [  # each spelling, with the seconds that its groups stand for
    (_SECONDS, [1]),
    (_CLOCK, [3600, 60, 1]),
    (_WITH_UNITS, list(_UNITS)),
    (_DAYS_AND_CLOCK, [86400, 3600, 60, 1]),
    (_ISO_PERIOD, list(_UNITS)),
]
# fromisoformat alone would take a date for midnight, and the offset in 2027-03-01+02:00 for a time.
_ISO_TIME = re.compile(
    r"""\d{4}-?(?: \d\d-?\d\d | w\d\d-?\d )
    (?: t\d\d(?::?\d\d){0,2} | \ \d\d(?::\d\d){1,2} )
    (?: z | [+-](?:[01]\d|2[0-3])(?::?[0-5]\d)? )?""",
    re.VERBOSE,
)
_FROM_NOW = re.compile(r"(?:now ?)?\+ ?(.*)|in (.*)")


def parse_duration(value: object) -> int:
    """From 0 to UNLIMITED. A fraction of a second is rounded up."""
    text = spelling(value, _A_DURATION)
    if text == "unlimited":
        return UNLIMITED
    for pattern, units in _DURATIONS:
        if (match := pattern.fullmatch(text)) and match.lastindex:
            seconds = sum(
                Decimal(part) * unit for part, unit in zip(match.groups(), units, strict=True) if part
            )
            if seconds > UNLIMITED:
                raise InputError(f"{shown(value)} is longer than the limit of {UNLIMITED // 86400} days")
            return math.ceil(seconds)
    if re.search(r"\d ?(mo|y)|^p[^t]*m", text):
        raise InputError(f"{shown(value)}: months and years vary in length; use days or weeks")
    raise unreadable(value, _A_DURATION)


def parse_time(value: object, now: int, zone: tzinfo, day_suffices: bool = False) -> int:
    """Seconds since 1970 UTC, from text, a datetime or an XML-RPC dateTime. A local time is in `zone`.

    With `day_suffices`, a day without a time stands for its beginning.
    """
    if not isinstance(value, str | datetime):
        from xmlrpc.client import DateTime  # slow to import, and loaded already by whoever has one

        if not isinstance(value, DateTime):
            raise InputError(f"expected {_A_TIME}, not {shown(value)}")
        value = value.value
    if isinstance(value, datetime):
        time = timestamp(value, zone)
    elif (text := spelling(value, _A_TIME)) == "now":
        time = now
    elif ahead := _FROM_NOW.fullmatch(text):
        time = now + parse_duration(ahead[1] or ahead[2] or "")
    else:
        try:
            time = _parse_moment(text, now, zone, day_suffices)
        except ValueError as error:
            raise InputError(f"cannot read {shown(value)}: {error}; expected {_A_TIME}") from None
    if not 0 <= time < END_OF_TIME:
        raise InputError(f"{shown(str(value))} is outside the years 1970 to 9998")
    return time


def _parse_moment(text: str, now: int, zone: tzinfo, day_suffices: bool) -> int:
    if _ISO_TIME.fullmatch(text):
        return timestamp(datetime.fromisoformat(text.upper()), zone)
    from haizea_rm.formats.values.dates import parse_moment  # dateutil is slow to import

    return parse_moment(text, now, zone, day_suffices)


def format_time(time: int, zone: tzinfo) -> str:
    """As `2027-03-01 14:00:00 CET`, which parse_time reads back."""
    return datetime.fromtimestamp(time, zone).strftime("%Y-%m-%d %H:%M:%S %Z")


def format_clock(seconds: int) -> str:
    """As Haizea writes lengths: [D:]HH:MM:SS."""
    days, rest = divmod(seconds, 86400)
    return f"{f'{days}:' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
