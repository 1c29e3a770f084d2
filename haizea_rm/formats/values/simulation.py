"""Values of a simulation that both our configuration and Haizea's have."""

from datetime import UTC, datetime
from enum import StrEnum

from haizea_rm.formats.values.basic import parse_number, shown, spelling
from haizea_rm.formats.values.times import parse_time
from haizea_rm.model.errors import InputError

MAX_PERCENT = 1000


class Stop(StrEnum):
    ALL_DONE = "all-done"
    BEST_EFFORT_SUBMITTED = "best-effort-submitted"
    BEST_EFFORT_DONE = "best-effort-done"


def parse_percent(value: object) -> float:
    percent = parse_number(spelling(value, "a percentage").removesuffix("%"))
    if not 0 <= percent <= MAX_PERCENT:
        raise InputError(f"expected from 0 to {MAX_PERCENT} percent, not {shown(value)}")
    return float(percent)


def parse_instant(value: object) -> str:
    """A date and time on no particular clock."""
    now = int(datetime.now(UTC).timestamp())
    return datetime.fromtimestamp(parse_time(value, now, UTC, day_suffices=True), UTC).strftime(
        "%Y-%m-%d %H:%M:%S"
    )
