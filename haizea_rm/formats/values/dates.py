"""Times as people write them: a day, a time of day and perhaps a zone, in any order.

dateutil gives the names of months and days, but its parser guesses: it fills in missing parts, picks an
order for day and month, drops unknown zones and reads UTC+2 as two hours west.
"""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from dateutil.parser import parserinfo

from haizea_rm.formats.values.zones import parse_zone, timestamp

_TIME_OF_DAY = re.compile(
    r"""(?: (?<![\w:.+/-]) | (?<=\d)t )
    (?: (?P<noon>noon)
      | (?P<hour>\d\d?) (?=:|\ ?[ap]\.?m\b) (?: :(?P<minute>\d\d) (?: :(?P<second>\d\d) (?:[.,]\d+)? )? )?
        (?: \ ?(?P<half>[ap])\.?m\b\.? )?
    ) (?![\d:])""",
    re.VERBOSE,
)
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?")
_ZONE = re.compile(rf"{_OFFSET.pattern}|[a-z_]+/[a-z][a-z0-9_/+-]*|z|[a-z]{{3,5}}")
_YEAR_FIRST = re.compile(r"(\d{4})(\d\d)(\d\d)|(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ](\d\d?)[-/. ](\d\d(?:\d\d)?)")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_FILLERS = ("at", "on", "of", "the")
_NAMES = parserinfo()


def parse_moment(text: str, now: int, zone: tzinfo, day_suffices: bool) -> int:
    """`text` is in lower case. A ValueError says what is unclear."""
    clock = _TIME_OF_DAY.search(text)
    if not clock:
        if _YEAR_LAST.fullmatch(text):
            _date(text)  # a day and month that could be swapped are the graver fault
        if not day_suffices:
            raise ValueError("it has no time of day, like 14:00 or 2pm")
        day = _day(_words(text), time.max, datetime.fromtimestamp(now, zone))
        return int(datetime.combine(day, time(), zone).timestamp())
    before, after = _words(text[: clock.start()]), _words(text[clock.end() :])
    zone_name = next(filter(_is_zone, after), "")
    if zone_name:
        after.remove(zone_name)
    named_zone = _named_zone(zone_name)
    zone = named_zone or zone
    time_of_day = _time_of_day(clock)
    day = _day(before + after, time_of_day, datetime.fromtimestamp(now, zone))
    moment = datetime.combine(day, time_of_day)
    if zone_name and not named_zone:
        moment = _by_abbreviation(moment, zone_name.upper(), zone)
    return timestamp(moment, zone)


def _words(text: str) -> list[str]:
    return [word.rstrip(".") for word in text.replace(",", " ").split() if word not in _FILLERS]


def _is_zone(word: str) -> bool:
    of_calendar = word in (*_DAYS_AHEAD, "next", "this") or _NAMES.month(word) or _weekday(word) is not None
    return bool(_ZONE.fullmatch(word)) and not of_calendar


def _weekday(word: str) -> int | None:
    return _NAMES.weekday(word[:3] if word in ("tues", "thur", "thurs") else word)


def _named_zone(name: str) -> tzinfo | None:
    """None for an abbreviation other than UTC's: CST or IST means different things in different places."""
    if name in ("z", "utc", "gmt"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        east = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(east if offset[1] == "+" else -east)
    return parse_zone(name) if "/" in name else None


def _by_abbreviation(moment: datetime, name: str, zone: tzinfo) -> datetime:
    """The site's own abbreviation is understood, and settles a time that occurs twice."""
    readings = [moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    matching = [reading for reading in readings if reading.tzname() == name]
    if not matching:
        raise ValueError(f"{name} is not the zone of {zone} on that day, so give an offset like +02:00")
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


def _day(words: list[str], time_of_day: time, now: datetime) -> date:
    if not words:
        raise ValueError("it has no day")
    first, *rest = words
    if first in _DAYS_AHEAD and not rest:
        return now.date() + timedelta(_DAYS_AHEAD[first])
    if first in ("next", "this"):
        raise ValueError(f"people disagree on what {first!r} means, so give the weekday alone or the date")
    weekday = _weekday(first)
    if weekday is None:
        return _date(" ".join(words))
    if rest:
        day = _date(" ".join(rest))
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
            raise ValueError("it is ambiguous, as its day and month could be swapped")
        if len(match[3]) == 4:
            return date(int(match[3]), month, day)
    parts = re.findall(r"\d+|[^\d ./-]+", _ORDINAL.sub("", text))
    numbers = sorted(filter(str.isdecimal, parts), key=len)
    months = list(filter(None, map(_NAMES.month, parts)))
    if len(parts) != 3 or len(months) != 1 or list(map(len, numbers)) not in ([1, 4], [2, 4]):
        raise ValueError("a date needs a day, a month and a year of four digits")
    return date(int(numbers[1]), months[0], int(numbers[0]))
