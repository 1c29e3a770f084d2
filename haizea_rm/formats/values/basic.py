"""Numbers, flags, words and text as people type them. Errors say what is wrong; callers add where."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import TypeVar

from haizea_rm.model.errors import InputError
from haizea_rm.model.resources import MAX_AMOUNT

MAX_SPELLING = 100  # characters in a number, time, duration or size
MAX_TEXT = 255
_PASSWORD = re.compile(r"(://[^/:@\s]*:(?=\S*@)|password=)[^@\s&]*")  # in a misplaced URL
MAX_LABEL = 64
MAX_PATH = 4096
MAX_RESOURCES = 32
MAX_ROLES = 64
NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"

_SIGNED_NUMBER = re.compile(rf"[+-]?{NUMBER}(?:e[+-]?[0-9]{{1,3}})?")
# Control characters, line separators, direction overrides, and what XML or UTF-8 cannot carry.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FLAGS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)

T = TypeVar("T")


def named(name: str, parse: Callable[..., T], value: object, **options: object) -> T:
    """Parses the value, and puts its name before any error."""
    try:
        return parse(value, **options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def shown(value: object) -> str:
    """The value as an error quotes it: short, and safe in a log or a terminal."""
    if isinstance(value, str):
        value = _PASSWORD.sub(r"\1***", value[:MAX_TEXT])
        return repr(value[:60]) + ("..." if len(value) > 60 else "")
    if isinstance(value, int) and abs(value) >= 10**30:
        return "a number of over 30 digits"
    if value is None or isinstance(value, int | float):
        return str(value).lower()
    return "a mapping" if isinstance(value, Mapping) else f"a {type(value).__name__} value"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The question that names the known word nearest to an unknown one."""
    import difflib

    return f"did you mean {difflib.get_close_matches(word[:MAX_SPELLING], list(known), 1, 0)[0]!r}?"


def spelling(value: object, expected: str) -> str:
    """A number or short text, in lower case with single spaces."""
    if isinstance(value, str):
        if len(value) > MAX_SPELLING:
            raise InputError(f"{shown(value)} is longer than {MAX_SPELLING} characters")
        return " ".join(value.lower().split())
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not abs(value) < 10**30:
            raise InputError(f"{shown(value)} is out of range")
        return str(value)
    raise InputError(f"expected {expected}, not {shown(value)}")


def unreadable(value: object, expected: str) -> InputError:
    text = value.strip() if isinstance(value, str) else str(value)
    if re.search(r"[0-9],[0-9]", text):
        return InputError(
            f"{shown(value)} has a comma: write decimals with a point, and thousands without a mark"
        )
    if re.match(r"-\s*[0-9.]", text):
        return InputError(f"{shown(value)} is negative: expected {expected}")
    return InputError(f"expected {expected}, not {shown(value)}")


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def parse_number(value: object) -> Decimal:
    text = spelling(value, "a number")
    if not _SIGNED_NUMBER.fullmatch(text):
        raise unreadable(value, "a number")
    return Decimal(text)


def parse_count(value: object, least: int = 0, most: int = MAX_AMOUNT) -> int:
    number = value if type(value) is int else parse_number(value)
    if not least <= number <= most or number != int(number):
        raise InputError(f"expected a whole number from {least} to {most}, not {shown(value)}")
    return int(number)


def parse_word(value: object, words: Collection[str]) -> str:
    """One of `words`. Spaces and underscores count as hyphens."""
    word = spelling(value, "a word").replace(" ", "-").replace("_", "-")
    if word not in list(words):
        raise InputError(f"{shown(value)} is not supported: expected {' or '.join(words)}")
    return word


def parse_flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    flag = _FLAGS.get(spelling(value, "true or false"))
    if flag is None:
        raise InputError(f"expected true or false, not {shown(value)}")
    return flag


def parse_text(value: object, longest: int = MAX_TEXT) -> str:
    text = value if isinstance(value, str) else spelling(value, "text")
    if len(text) > longest:
        raise InputError(f"{shown(text)} is longer than {longest} characters")
    text = text.strip()
    if unsafe := UNSAFE.search(text):
        raise InputError(f"{shown(text)} contains the control character U+{ord(unsafe[0]):04X}")
    return text


def safe_text(text: str) -> str:
    """For text that cannot be refused, such as a file's name."""
    return UNSAFE.sub("?", text)


def parse_label(value: object) -> str:
    """A tag or a resource's name. Neither letter case nor how an accent is encoded tells them apart."""
    label = unicodedata.normalize("NFC", parse_text(value, MAX_LABEL).casefold())
    if not label:
        raise InputError("a name cannot be empty")
    return label
