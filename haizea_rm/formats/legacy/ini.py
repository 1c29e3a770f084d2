"""INI files as options that know their line, and whether anything has read them."""

import configparser
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from haizea_rm.formats.files.table import MAX_TITLES
from haizea_rm.formats.files.textfile import MB, LineError, read_text
from haizea_rm.formats.values.basic import safe_text, shown
from haizea_rm.model.errors import InputError

MAX_BYTES = 2 * MB
MAX_LINES = 20_000
MAX_VALUE = 65_536  # characters
MAX_REFERENCE_DEPTH = 10

_KNOWN_HEADER = re.compile(
    r"^[ \t]*\[(?:[^\]\n:]*:)?[ \t]*(?:general|scheduling|simulation|accounting|tracefile|multi)[ \t]*\]",
    re.IGNORECASE | re.MULTILINE,
)
_CONTENT = re.compile(r"^[ \t]*+[^\s#;\[]", re.MULTILINE)
_LONG_GAP = re.compile(r"\s{64,}")  # configparser takes quadratic time over one
_HEADER = re.compile(r"\s*\[[^\]]*\]")
_OPTION = re.compile(r"\s*[a-z][\w-]*\s*(?:=|:(?:\s|$))", re.IGNORECASE)
_REFERENCE = re.compile(r"%\(([\w-]+)\)s")
_DEFAULTS = "default"

T = TypeVar("T")


class Option(NamedTuple):
    section: str  # as the file has it
    name: str
    value: str
    line: int

    def error(self, problem: object) -> LineError:
        return LineError(self.line, safe_text(f"[{self.section[:60]}] {self.name[:60]}: {problem}"))


Sections: TypeAlias = dict[str, dict[str, Option]]


class Ini:
    """Sections and options are named in lower case. An option without a value counts as absent."""

    def __init__(self, sections: Sections) -> None:
        self.sections = sections
        self.headers: dict[str, str] = {}  # each section's name as the file first spells it
        self.warnings: list[LineError] = []
        self._read: set[Option] = set()

    def peek(self, section: str, name: str) -> Option | None:
        return self.sections.get(section, {}).get(name) or self.sections.get(_DEFAULTS, {}).get(name)

    def get(self, section: str, name: str, parse: Callable[..., T], **options: object) -> T | None:
        if not (option := self.peek(section, name)):
            return None
        self._read.add(option)
        try:
            return parse(self._expanded(section, option.value), **options)
        except InputError as error:
            raise option.error(error) from None

    def need(self, section: str, name: str, parse: Callable[..., T], **options: object) -> T:
        if (value := self.get(section, name, parse, **options)) is None:
            raise InputError(f"[{section}] {name}: is required")
        return value

    def warn(self, section: str, name: str, problem: str) -> None:
        """Of an option that the file has."""
        if option := self.peek(section, name):
            self._read.add(option)
            self.warnings.append(option.error(problem))

    def unread(self) -> Iterator[tuple[str, Option]]:
        for section, options in self.sections.items():
            if section != _DEFAULTS:
                yield from ((section, option) for option in options.values() if option not in self._read)

    def _expanded(self, section: str, value: str) -> str:
        """With each %(name)s filled in. configparser's own interpolation has no limit on size."""
        spent = 0

        def referred(reference: re.Match[str]) -> str:
            nonlocal spent
            if not (option := self.peek(section, _name(reference[1]))):
                raise InputError(f"refers to {shown(reference[1])}, which is not set")
            if (spent := spent + len(option.value)) > MAX_VALUE:
                raise InputError(f"expands to more than the limit of {MAX_VALUE} characters")
            self._read.add(option)
            return option.value

        for _ in range(MAX_REFERENCE_DEPTH):
            value, count = _REFERENCE.subn(referred, value)
            if not count:
                return value
        raise InputError("refers to itself")


def is_ini(path: Path) -> bool:
    """By its content. A pipe can be read only once, so it never is."""
    try:
        if not path.is_file():
            return False
        text = read_text(path, MAX_BYTES)
    except (InputError, OSError):
        return False  # the YAML reader finds the same fault, and reports it
    if _KNOWN_HEADER.search(text):
        return True
    # Cut off before its first option, it must not pass for a YAML file that asks for the defaults.
    return path.suffix.lower() in (".conf", ".ini") and not _CONTENT.search(text)


def read_ini(path: Path) -> Ini:
    ini, lines = Ini({}), read_text(path, MAX_BYTES).split("\n")
    if len(lines) > MAX_LINES:
        raise InputError(f"has more than the limit of {MAX_LINES} lines")
    for header, options in _parsed(_tidied(lines, ini.warnings)).items():
        spelled = ":".join(map(str.strip, header.split(":")))
        ini.headers.setdefault(spelled.lower(), spelled)
        section = ini.sections.setdefault(spelled.lower(), {})
        for key, text in options.items():
            line, _, name = key.partition(" ")
            option = Option(
                header.strip(), _name(name), _unquoted(" ".join(text.split("\n")).strip()), int(line)
            )
            if len(option.value) > MAX_VALUE:
                raise option.error(f"is longer than the limit of {MAX_VALUE} characters")
            if (earlier := section.pop(option.name, None)) and earlier.value != option.value:
                ini.warnings.append(option.error(f"replaces the value on line {earlier.line}"))
            if option.value:
                section[option.name] = option
    return ini


def _tidied(lines: list[str], warnings: list[LineError]) -> list[str]:
    """Without a title, and with no option so indented that it would continue the one before."""
    first = next((index for index, line in enumerate(lines) if _HEADER.match(line)), None)
    if first is None:
        raise InputError("is not a Haizea configuration: it has no section, such as [general]")
    for number, line in enumerate(map(str.strip, lines[:first]), 1):
        if line and line[0] not in "#;":
            if re.match(r"[a-z][a-z_-]*\s*[:=]", line) or len(warnings) == MAX_TITLES:
                raise LineError(number, f"{shown(line)} stands before the first section")
            warnings.append(LineError(number, f"is taken as a title: {shown(line)}"))
    return [""] * first + [
        line.lstrip() if _HEADER.match(line) or _OPTION.match(line) else line for line in lines[first:]
    ]


def _parsed(lines: list[str]) -> dict[str, dict[str, str]]:
    """Each key is the option's line, a space, and its name."""
    number = 0

    def counted() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield _LONG_GAP.sub(" ", line)

    parser = configparser.RawConfigParser(
        strict=False, inline_comment_prefixes=("#", ";"), default_section=""
    )
    parser.optionxform = lambda optionstr: f"{number} {optionstr}"  # type: ignore[method-assign]
    try:
        parser.read_file(counted())
    except configparser.ParsingError as error:
        line = (
            error.lineno if isinstance(error, configparser.MissingSectionHeaderError) else error.errors[0][0]
        )
        raise LineError(
            line, f"expected `name: value` or a [section], not {shown(lines[line - 1])}"
        ) from None
    return {header: dict(parser.items(header)) for header in parser.sections()}


def _name(spelled: str) -> str:
    return "-".join(_unquoted(spelled.strip()).lower().replace("_", " ").split())


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r""""([^"]*)"|'([^']*)'""", text)
    return (quoted[1] or quoted[2] or "").strip() if quoted else text


def words(value: str) -> list[str]:
    """A list with spaces or commas between its items, which may be in quotes."""
    return [_unquoted(word) for word in re.findall(r""""[^"]*"|'[^']*'|[^\s,]+""", value)]
