"""Lengths of time as people read them."""

from haizea_rm.model.request import UNLIMITED


def format_duration(seconds: int) -> str:
    """As `1d2h30m`, which parse_duration reads back."""
    if seconds >= UNLIMITED:
        return "unlimited"
    text = ""
    for unit, letter in (86400, "d"), (3600, "h"), (60, "m"), (1, "s"):
        count, seconds = divmod(seconds, unit)
        if count:
            text += f"{count}{letter}"
    return text or "0s"
