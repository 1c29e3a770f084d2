"""YAML files, checked against a schema, with errors that give the line.

Every scalar but null stays text, for its field to read: YAML 1.1 would make `off` false and `10:30` 630.
Values are built from the parser's events, so that limits apply before the work is done.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from haizea_rm.formats.files.textfile import MB, LineError, in_file, read_text
from haizea_rm.formats.schema import FieldError, KeyPath
from haizea_rm.formats.values.basic import safe_text, shown
from haizea_rm.model.errors import InputError

MAX_BYTES = 2 * MB
MAX_DEPTH = 20
MAX_VALUES = 200_000  # an alias counts as all that it stands for
MAX_ANCHORS = 10_000
LONG_TEXT = 100  # characters of a key or a value that count as one more value

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_IDLE_TABS = re.compile(r"^\t[ \t]*(?=#|$)", re.MULTILINE)  # YAML allows these, but the parser does not
_NO_BREAK_SPACE = re.compile(r"[ -]*+(?:[\w.-]++:)?[\xa0\u2007\u202f]")  # as text copied from a web page has
_NEEDS_SPACE = "has a no-break space where YAML needs a plain one"


@contextmanager
def open_yaml(path: Path) -> Iterator[object]:
    """Yields the document, None if it is empty. A FieldError raised in the block gets its file and line."""
    try:
        text = _IDLE_TABS.sub("", read_text(path, MAX_BYTES))
        root = _Document(text).root
        try:
            yield root
        except FieldError as error:
            raise LineError(_Document(text, error.path).sought_line, error) from None
    except InputError as error:
        raise in_file(path, error) from None


class _Anchor(NamedTuple):
    value: object
    size: int  # values in it
    height: int  # levels below it


class _Document:
    def __init__(self, text: str, sought: KeyPath = ()) -> None:
        """`sought_line` is that of the value at `sought`, or of the nearest one around it."""
        self.root: object = None
        self.sought_line = 1
        self._sought = tuple(key.casefold() if isinstance(key, str) else key for key in sought)
        self._found = -1  # steps of that path
        self._anchors: dict[str | None, _Anchor] = {}
        self._count = 0
        self._deepest = 0  # of the value being built
        self._oddly_spaced = {
            number for number, line in enumerate(text.split("\n"), 1) if _NO_BREAK_SPACE.match(line)
        }
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    value = self._value(event, ())
                    if value is not None and self.root is not None:
                        raise LineError(_line(event), "a second document starts here; only one is read")
                    self.root = self.root if value is None else value
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, text.find(chr(error.character))) + 1
            raise LineError(line, f"contains the control character U+{error.character:04X}") from None

    def _value(self, event: yaml.Event, path: KeyPath) -> object:
        self._seek(path, event)
        if isinstance(event, yaml.AliasEvent):
            if not (anchor := self._anchors.get(event.anchor)):
                raise LineError(
                    _line(event), f"the alias {shown(event.anchor)} has no complete anchor before it"
                )
            self._spend(anchor.size, len(path) + anchor.height, event)
            return anchor.value
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise LineError(_line(event), f"the YAML tag {shown(event.tag)} is not supported")
        before, deepest = self._count, self._deepest
        self._deepest = 0
        self._spend(1, len(path), event)
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*path, index)) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, self._count - before, self._deepest - len(path))
            if len(self._anchors) > MAX_ANCHORS:
                raise LineError(_line(event), f"has more than the limit of {MAX_ANCHORS} anchors")
        self._deepest = max(deepest, self._deepest)
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> str:
        text: str = event.value
        if len(text) >= LONG_TEXT:
            self._spend(len(text) // LONG_TEXT, 0, event)
        if self._oddly_spaced and not event.style and _line(event) in self._oddly_spaced:
            raise LineError(_line(event), _NEEDS_SPACE)  # it would quietly change the structure
        return text

    def _mapping(self, path: KeyPath) -> dict[str, object]:
        mapping: dict[str, object] = {}
        merged: list[object] = []
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise LineError(_line(key), "a key must be a word")
            if (name := self._scalar(key)) in mapping:
                raise LineError(_line(key), f"the key {shown(name)} is given twice")
            inner = (*path, name.casefold())
            self._seek(inner, key)
            value = mapping[name] = self._value(next(self._events), inner)
            if name == _MERGE:
                merged = value if isinstance(value, list) else [value]
                if not all(isinstance(defaults, dict) for defaults in merged):
                    raise LineError(_line(key), f"{_MERGE} takes a mapping, or a list of them")
        mapping.pop(_MERGE, None)
        for defaults in merged:
            assert isinstance(defaults, dict)
            mapping |= {name: value for name, value in defaults.items() if name not in mapping}
        return mapping

    def _seek(self, path: KeyPath, event: yaml.Event) -> None:
        if len(path) > self._found and path == self._sought[: len(path)]:
            self._found, self.sought_line = len(path), _line(event)

    def _members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _spend(self, count: int, depth: int, event: yaml.Event) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise LineError(_line(event), f"is nested deeper than the limit of {MAX_DEPTH} levels")
        self._count += count
        if self._count > MAX_VALUES:
            raise LineError(
                _line(event), f"has more than the limit of {MAX_VALUES} values, counting aliases in full"
            )


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> LineError:
    """The parser names where it gave up; the cause is often the line before."""
    lines = text.rstrip("\n").split("\n")
    *earlier, line = lines[: error.problem_mark.line + 1 if error.problem_mark else 1]
    number = len(earlier) + 1
    while earlier and earlier[-1].lstrip(" ")[:1] in ("", "#"):
        earlier.pop()
    before = earlier[-1] if earlier else ""
    if "nesting" in str(error.problem):
        return LineError(number, f"is nested deeper than the limit of {MAX_DEPTH} levels")
    if re.match(r"[ -]*\t", line):
        return LineError(number, "is indented with a tab; YAML needs spaces")
    if line.startswith("```"):
        return LineError(number, "is a Markdown fence, not YAML: delete it")
    for at, suspect in (len(earlier), before), (number, line):
        if _NO_BREAK_SPACE.match(suspect):
            return LineError(at, _NEEDS_SPACE)
    expects_key = re.search("mapping values|expected ':'", str(error.problem))
    if expects_key and re.match(r"\s*\w", before) and not re.search(r":(\s|$)", before):
        problem = f"expected `key: value`, with a space, or # before a title, not {shown(before.strip())}"
        return LineError(len(earlier), problem)
    problem = f"is not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != number:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    return LineError(number, safe_text(problem))
