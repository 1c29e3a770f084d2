"""Amounts of memory, disk and processor."""

import math
import re
from decimal import Decimal

from haizea_rm.formats.values.basic import NUMBER, shown, spelling, unreadable
from haizea_rm.model.errors import InputError
from haizea_rm.model.resources import CORE, MAX_AMOUNT

MAX_CORES = 1_000_000
MIN_RATE = Decimal("0.001")

_A_SIZE = "a size such as 1024 (MB), 512M or 4G"
_A_RATE = "a rate such as 50 (MB/s) or 1G/s"
_SOME_CORES = "a number of cores such as 2 or 0.5"
_SIZE = re.compile(rf"({NUMBER}) ?(?:([kmgt])(?:i?b?|(?:ilo|ega|iga|era)bytes?))?")
_CORES = re.compile(rf"({NUMBER}) ?(?:cores?|v?cpus?)?")
_MEGABYTES = {"k": Decimal(1) / 1024, "m": Decimal(1), "g": Decimal(1024), "t": Decimal(1024**2)}


def parse_size(value: object) -> int:
    """Whole MB, rounded up. Every unit is a power of two."""
    match = _SIZE.fullmatch(spelling(value, _A_SIZE))
    if not match:
        raise unreadable(value, _A_SIZE)
    size = Decimal(match[1]) * _MEGABYTES[match[2] or "m"]
    if size > MAX_AMOUNT:
        raise InputError(f"{shown(value)} is more than the limit of {MAX_AMOUNT} MB")
    if not match[2] and size % 1:
        raise InputError(f"{shown(value)} is not a whole number of MB: add a unit, as in 1.5G")
    return math.ceil(size)


def parse_memory(value: object) -> int:
    """A size that cannot be nothing."""
    size = parse_size(value)
    if not size:
        raise InputError("must be at least 1 MB")
    return size


def parse_rate(value: object) -> float:
    """MB a second."""
    match = _SIZE.fullmatch(spelling(value, _A_RATE).removesuffix("/s").strip())
    if not match:
        raise unreadable(value, _A_RATE)
    if re.search("[KMGT]b", str(value)):
        raise InputError(f"{shown(value)} could be bits or bytes: give MB/s")
    rate = Decimal(match[1]) * _MEGABYTES[match[2] or "m"]
    if not MIN_RATE <= rate <= MAX_AMOUNT:
        raise InputError(f"expected from {MIN_RATE} to {MAX_AMOUNT} MB/s, not {shown(value)}")
    return float(rate)


def parse_cpu(value: object) -> int:
    """Cores, as the nearest number of hundredths."""
    match = _CORES.fullmatch(spelling(value, _SOME_CORES))
    if not match:
        raise unreadable(value, _SOME_CORES)
    hundredths = Decimal(match[1]) * CORE
    if not 1 <= hundredths <= MAX_CORES * CORE:
        raise InputError(f"expected from 0.01 to {MAX_CORES} cores, not {shown(value)}")
    return round(hundredths)
