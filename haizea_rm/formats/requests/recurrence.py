"""RFC 5545 recurrence rules, expanded by dateutil within bounds that it does not have itself.

dateutil looks at UNTIL and COUNT only when it finds an occurrence, so on a rule such as 30 February it
searches until the year 9999. The rule is therefore run in years just before 9999 that have the same
calendar as the real ones. The parts that would make each year's search long are refused.
"""

import math
import re
from calendar import isleap
from collections.abc import Iterator
from datetime import MAXYEAR, date, datetime, time, tzinfo
from itertools import islice, takewhile

from dateutil.rrule import rrulestr

from haizea_rm.formats.values.basic import named, parse_count, parse_word, shown, suggestion
from haizea_rm.formats.values.times import format_time, parse_time
from haizea_rm.formats.values.zones import parse_zone, timestamp
from haizea_rm.model.errors import InputError

MAX_OCCURRENCES = 1000
MAX_YEARS = 10  # after that of the start
MAX_RULE = 4096  # characters
MAX_POSITIONS = 10  # in BYSETPOS

_EXAMPLE = "FREQ=WEEKLY;BYDAY=MO;COUNT=10"
_NUMBERS = {  # the least and the most; where the least is negative, 0 means nothing
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYMONTH": (1, 12),
    "BYSETPOS": (-366, 366),
}
_FILTERS = frozenset([*_NUMBERS, "BYDAY"])
_TIMES_OF_DAY = frozenset(["BYHOUR", "BYMINUTE", "BYSECOND"])
_FILTERS_OF = {
    **dict.fromkeys(["yearly", "monthly", "weekly"], _FILTERS),
    **dict.fromkeys(["daily", "hourly"], _FILTERS - {"BYSETPOS"}),
    "minutely": _TIMES_OF_DAY,
    "secondly": frozenset[str](),
}
_PARTS = ("FREQ", "COUNT", "UNTIL", "INTERVAL", "WKST", "EXDATE", *sorted(_FILTERS))
_WEEKDAYS = ("mo", "tu", "we", "th", "fr", "sa", "su")
_WEEKDAY = re.compile(rf"([+-]?[1-9][0-9]?)?(?:{'|'.join(_WEEKDAYS)})", re.IGNORECASE | re.ASCII)
_PARAMETERS = r"(?:;VALUE=[\w-]+|;TZID=([\w/+-]+))*\s*[:=]"
_EXDATE = re.compile(rf"EXDATE{_PARAMETERS}([^;\n]*)", re.IGNORECASE)
_DTSTART = re.compile(rf"DTSTART{_PARAMETERS}\s*([^;\s]*)", re.IGNORECASE)
_BETWEEN_PARTS = re.compile(r"[;\n]|RRULE\s*:|(?:,|, | )(?=[A-Z]+ ?=)")
_DAY = re.compile(r"\d{4}-?\d\d-?\d\d", re.ASCII)


def parse_rule(value: object, start: int, zone: tzinfo) -> list[int]:
    """When it occurs from `start` on, in local time. `start` is an occurrence only if it matches."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"expected a rule such as {_EXAMPLE}, not {shown(value)}")
    if len(value) > MAX_RULE:
        raise InputError(f"the rule is longer than {MAX_RULE} characters")
    left_out = {
        named("EXDATE", _parse_date, text, zone=zone, given_in=match[1])
        for match in _EXDATE.finditer(value)
        for text in match[2].split(",")
    }
    first = _local(start, zone)
    for match in _DTSTART.finditer(value):  # as calendars and dateutil write it
        if named("DTSTART", _parse_date, match[2], zone=zone, given_in=match[1]) not in (first, first.date()):
            raise InputError(f"leave out DTSTART: it is not the request's start, {format_time(start, zone)}")
    rule = _DTSTART.sub("", _EXDATE.sub("", value)).removeprefix("\ufeff")
    moments = _expand(_parse_parts(rule), first, zone)
    kept = [moment for moment in moments if moment not in left_out and moment.date() not in left_out]
    if not kept:
        raise InputError(f"the rule has no occurrence from {format_time(start, zone)} on")
    return [start if moment == first else _occurrence(moment, zone) for moment in kept]


def _occurrence(moment: datetime, zone: tzinfo) -> int:
    try:
        return timestamp(moment, zone)
    except InputError as error:
        advice = f"Leave that day out with EXDATE={moment:%Y%m%d}, and book it by itself"
        raise InputError(f"{error}. {advice}") from None


def _parse_parts(rule: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in filter(str.strip, _BETWEEN_PARTS.split(rule.upper())):
        name, equals, text = map(str.strip, part.partition("="))
        if not equals:
            raise InputError(f"expected a rule such as {_EXAMPLE}, not {shown(rule)}")
        if name not in _PARTS:
            raise InputError(f"a rule has no part {shown(name)}; {suggestion(name, _PARTS)}")
        if name in parts:
            raise InputError(f"{name} is given twice")
        parts[name] = named(name, _parse_part, text, part=name)
    _check_together(parts)
    return parts


def _parse_part(text: str, part: str) -> str:
    """As dateutil reads it, which takes 0, or a number out of range, without complaint."""
    if part in ("FREQ", "WKST"):
        return parse_word(text, _FILTERS_OF if part == "FREQ" else _WEEKDAYS)
    if part in ("COUNT", "INTERVAL"):
        return str(parse_count(text, 1))
    if part == "UNTIL":
        return text
    items = {item.strip() for item in text.split(",")}
    if part == "BYDAY":
        if not all(map(_WEEKDAY.fullmatch, items)):
            raise InputError(f"expected days such as MO,WE or 1FR, not {shown(text)}")
        return ",".join(items)
    least, most = _NUMBERS[part]
    numbers = {parse_count(item, least, most) for item in items}
    if least < 0 and 0 in numbers:
        raise InputError("counts from 1, or back from -1: there is no 0")
    if part == "BYSETPOS" and len(numbers) > MAX_POSITIONS:
        raise InputError(f"has {len(numbers)} entries; the limit is {MAX_POSITIONS}")
    return ",".join(map(str, numbers))


def _check_together(parts: dict[str, str]) -> None:
    if "FREQ" not in parts:
        raise InputError(f"the rule needs a FREQ, as in {_EXAMPLE}")
    if "COUNT" not in parts and "UNTIL" not in parts:
        raise InputError("the rule has no end: add COUNT or UNTIL")
    if "COUNT" in parts and "UNTIL" in parts:
        raise InputError("a rule has COUNT or UNTIL, not both")
    if refused := sorted(parts.keys() & _FILTERS - _FILTERS_OF[parts["FREQ"]]):
        raise InputError(
            f"{refused[0]} is not supported with FREQ={parts['FREQ'].upper()}: "
            "use a longer FREQ, and give the times of day with BYHOUR and BYMINUTE"
        )
    times_a_day = math.prod(parts.get(name, "").count(",") + 1 for name in _TIMES_OF_DAY)
    if max(times_a_day, int(parts.get("COUNT", 0))) > MAX_OCCURRENCES:
        raise _too_many()


def _parse_date(text: str, zone: tzinfo, given_in: str | None = None) -> date | datetime:
    """A whole day, or a moment in the local time of `zone`."""
    text = text.strip()
    if not text[:4].isdecimal():
        raise InputError(f"expected a date such as 20270630 or 20270630T140000, not {shown(text)}")
    if not _DAY.fullmatch(text):
        return _local(parse_time(text, 0, parse_zone(given_in) if given_in else zone), zone)
    try:
        return date.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"cannot read {shown(text)}: {error}") from None


def _expand(parts: dict[str, str], first: datetime, zone: tzinfo) -> list[datetime]:
    last = datetime.combine(date(min(first.year + MAX_YEARS, MAXYEAR - 1), 12, 31), time.max)
    until = named("UNTIL", _parse_date, parts.pop("UNTIL"), zone=zone) if "UNTIL" in parts else last
    until = until if isinstance(until, datetime) else datetime.combine(until, time.max)
    moments = list(islice(_occurrences(parts, first, min(until, last)), MAX_OCCURRENCES + 1))
    if len(moments) > MAX_OCCURRENCES:
        raise _too_many()
    if moments and (until > last or len(moments) < int(parts.get("COUNT", 0))):
        raise InputError(f"the series does not end by {last.year}; the limit is {MAX_YEARS} years")
    return moments


def _occurrences(parts: dict[str, str], first: datetime, last: datetime) -> Iterator[datetime]:
    shift = _years_to_twin(first.year, last.year)
    rule = ";".join(f"{name}={text}" for name, text in parts.items())
    try:
        twins = rrulestr(rule, dtstart=first.replace(first.year + shift))
        for twin in takewhile(lambda twin: twin.year - shift <= last.year, twins):
            if (moment := twin.replace(twin.year - shift)) > last:
                return
            yield moment
    except (ValueError, IndexError):  # how dateutil says that nothing can match, or that 9999 is over
        return


def _years_to_twin(first_year: int, last_year: int) -> int:
    """The longest step after which those years, and the two beside them, have the same calendar."""
    years = range(first_year - 1, max(first_year, last_year) + 2)
    return next(
        shift
        for shift in range(MAXYEAR - years[-1], -1, -1)
        if all(_calendar(year) == _calendar(year + shift) for year in years)
    )


def _calendar(year: int) -> tuple[int, bool]:
    return date(year, 1, 1).weekday(), isleap(year)


def _local(seconds: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(seconds, zone).replace(tzinfo=None)


def _too_many() -> InputError:
    return InputError(f"the rule has too many occurrences: the limit is {MAX_OCCURRENCES}")
