"""YAML files, checked against a schema, with errors that give the line.

Every scalar but null stays text, for its field to read: YAML 1.1 would make `off` false and `10:30` 630.
Values are built from the parser's events, so that limits apply before the work is done.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from haizea_rm.formats.files import MB, LineError, in_file, read_text
from haizea_rm.formats.schema import FieldError, KeyPath
from haizea_rm.formats.values import safe_text, shown
from haizea_rm.model.errors import InputError

MAX_BYTES = 2 * MB
MAX_DEPTH = 20
MAX_VALUES = 200_000  # an alias counts as all that it stands for

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


@contextmanager
def open_yaml(path: Path) -> Iterator[object]:
    """Yields the document, None if it is empty. A FieldError raised in the block gets its file and line."""
    try:
        document = _Document(read_text(path, MAX_BYTES))
        try:
            yield document.root
        except FieldError as error:
            raise LineError(document.line_of(error.path), error) from None
    except InputError as error:
        raise in_file(path, error) from None


class _Document:
    def __init__(self, text: str) -> None:
        self.root: object = None
        self._lines: dict[KeyPath, int] = {}
        self._anchors: dict[str | None, tuple[object, int]] = {}  # each with the number of values in it
        self._count = 0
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

    def line_of(self, path: KeyPath) -> int:
        """The line of the value, or of the nearest one around it."""
        path = tuple(key.casefold() if isinstance(key, str) else key for key in path)
        while path not in self._lines and path:
            path = path[:-1]
        return self._lines.get(path, 1)

    def _value(self, event: yaml.Event, path: KeyPath) -> object:
        self._lines.setdefault(path, _line(event))
        if len(path) > MAX_DEPTH:
            raise LineError(_line(event), f"is nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise LineError(
                    _line(event), f"the alias {shown(event.anchor)} has no complete anchor before it"
                )
            value, count = self._anchors[event.anchor]
            self._spend(count, event)
            return value
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise LineError(_line(event), f"the YAML tag {shown(event.tag)} is not supported")
        before = self._count
        self._spend(1, event)
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*path, index)) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _mapping(self, path: KeyPath) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise LineError(_line(key), "a key must be a word")
            if key.value in mapping:
                raise LineError(_line(key), f"the key {shown(key.value)} is given twice")
            inner = (*path, key.value.casefold())
            self._lines[inner] = _line(key)
            mapping[key.value] = self._value(next(self._events), inner)
        merged = mapping.pop(_MERGE, [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise LineError(self._lines[(*path, _MERGE)], f"{_MERGE} takes a mapping, or a list of them")
            for name, value in defaults.items():
                mapping.setdefault(name, value)
        return mapping

    def _members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _spend(self, count: int, event: yaml.Event) -> None:
        self._count += count
        if self._count > MAX_VALUES:
            raise LineError(
                _line(event), f"has more than the limit of {MAX_VALUES} values, counting aliases in full"
            )


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> LineError:
    lines = text.rstrip("\n").split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    problem = f"is not valid YAML: {error.problem}"
    if lines[index].lstrip(" ").startswith("\t"):
        problem = "is indented with a tab; YAML needs spaces"
    elif error.context_mark and error.context_mark.line != index:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    return LineError(index + 1, safe_text(problem))
