"""Calendar days, times of day and time zones: what `times.parse_time` is made of.

dateutil reads only dates with a month's name. Given a whole time it guesses: it fills in missing parts,
picks an order for day and month, drops unknown zones and reads UTC+2 as two hours west.
"""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from haizea_rm.formats.values import parse_text, shown, suggestion
from haizea_rm.model.errors import InputError

_ISO = re.compile(
    r"""\d{4}-?(?: \d\d-?\d\d | w\d\d-?\d )
    (?: t\d\d(?::?\d\d){0,2} | \ \d\d(?::\d\d){1,2} )
    (?: z | [+-]\d\d(?::?[0-5]\d)? )?""",
    re.VERBOSE,
)
_TIME_OF_DAY = re.compile(
    r"""(?: (?<![\w:.+/-]) | (?<=\d)t ) (?:at\ )?
    (?: (?P<noon>noon)
      | (?P<hour>\d\d?) (?=:|\ ?[ap]\.?m\b) (?: :(?P<minute>\d\d) (?: :(?P<second>\d\d) (?:[.,]\d+)? )? )?
        (?: \ ?(?P<half>[ap])\.?m\b\.? )?
    ) (?![\d:])""",
    re.VERBOSE,
)
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?")
_ZONE_AT_END = re.compile(rf"(?<!\S)(?:{_OFFSET.pattern}|[a-z_]+/[a-z0-9_/+-]+|[a-z]{{1,5}})$")
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]?(\d\d)[-/. ]?(\d\d)|(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ](\d\d?)[-/. ](\d{4})")
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|r|rs|rsday|urday)?\b\.? ?")
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}


def parse_moment(text: str, now: int, zone: tzinfo) -> int:
    """A day, a time of day and perhaps a zone, in lower case. A ValueError says what is unclear."""
    if _ISO.fullmatch(text):
        return timestamp(datetime.fromisoformat(text.upper()), zone)
    clock = _TIME_OF_DAY.search(text)
    if not clock:
        raise ValueError("it has no time of day, like 14:00 or 2pm")
    before, after = text[: clock.start()], text[clock.end() :].strip()
    zone_name = ""
    named = _ZONE_AT_END.search(after)
    if named and named[0] not in _DAYS_AHEAD and not _WEEKDAY.fullmatch(named[0]):
        zone_name, after = named[0].strip(), after[: named.start()]
    if named_zone := _named_zone(zone_name):
        zone, zone_name = named_zone, ""
    time_of_day = _time_of_day(clock)
    words = [word for word in f"{before} {after}".replace(",", " ").split() if word != "on"]
    moment = datetime.combine(
        _day(" ".join(words), time_of_day, datetime.fromtimestamp(now, zone)), time_of_day
    )
    return timestamp(_by_abbreviation(moment, zone_name, zone) if zone_name else moment, zone)


def timestamp(moment: datetime, zone: tzinfo) -> int:
    """Refuses a local time that a clock change skips or repeats."""
    if moment.tzinfo is None:
        first, second = moment.replace(tzinfo=zone, fold=0), moment.replace(tzinfo=zone, fold=1)
        shift = second.timestamp() - first.timestamp()
        if shift < 0:
            raise InputError(f"{moment} does not exist in {zone}: a clock change skips it")
        if shift > 0:
            raise InputError(
                f"{moment} occurs twice in {zone}, as a clock change repeats it: "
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
    raise InputError(f"unknown time zone {shown(name)}; {suggestion(name.title(), names.values())}")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _named_zone(name: str) -> tzinfo | None:
    """None for an abbreviation other than UTC's: CST or IST means different things in different places."""
    if name in ("z", "utc", "gmt"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        east = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(east if offset[1] == "+" else -east)
    return parse_zone(name) if "/" in name else None


def _by_abbreviation(moment: datetime, name: str, zone: tzinfo) -> datetime:
    readings = [moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    matching = [reading for reading in readings if reading.tzname() == name.upper()]
    if not matching:
        raise ValueError(f"{name.upper()} is not what {zone} uses then, so give an offset like +02:00")
    repeated = readings[0].timestamp() < readings[1].timestamp()
    return matching[0] if repeated and len(matching) == 1 else moment


def _time_of_day(clock: re.Match[str]) -> time:
    if clock["noon"]:
        return time(12)
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm the hour is 1 to 12")
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0))


def _day(text: str, time_of_day: time, now: datetime) -> date:
    if not text:
        raise ValueError("it has no day")
    if text in _DAYS_AHEAD:
        return now.date() + timedelta(_DAYS_AHEAD[text])
    if text.startswith(("next ", "this ")):
        raise ValueError(f"people disagree on what {text[:4]!r} means, so give the weekday alone or the date")
    named = _WEEKDAY.match(text)
    if not named:
        return _date(text)
    weekday = _WEEKDAYS.index(named[1])
    if rest := text[named.end() :]:
        day = _date(rest)
        if day.weekday() != weekday:
            raise ValueError(f"{day} is a {day:%A}")
        return day
    ahead = (weekday - now.weekday()) % 7
    passed = not ahead and time_of_day < now.time().replace(second=0)
    return now.date() + timedelta(7 if passed else ahead)


def _date(text: str) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*[int(part) for part in match.groups() if part])
    if match := _YEAR_LAST.fullmatch(text):
        month, day = sorted([int(match[1]), int(match[2])])
        if month != day <= 12:
            raise ValueError("its day and month could be swapped")
        return date(int(match[3]), month, day)
    numbers = re.findall(r"\d+", text)
    if sorted(map(len, numbers)) not in ([1, 4], [2, 4]) or not re.search("[a-z]{3}", text):
        raise ValueError("a date needs a day, a month and a year of four digits")
    from dateutil import parser

    try:
        # What the text leaves out is taken from the default, so two defaults show it.
        one, other = (parser.parse(text, default=datetime(n, n, n), ignoretz=True) for n in (1, 3))
    except (ValueError, ArithmeticError):
        raise ValueError("there is no such date") from None
    if one != other:
        raise ValueError("a date needs a day, a month and a year of four digits")
    return one.date()
