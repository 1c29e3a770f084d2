"""What requests and configurations share: mappings with known keys, checked by pydantic."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Annotated, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from haizea_rm.formats.values.basic import (
    MAX_PATH,
    MAX_RESOURCES,
    parse_count,
    parse_flag,
    parse_label,
    parse_text,
    shown,
    suggestion,
)
from haizea_rm.formats.values.sizes import parse_cpu, parse_memory
from haizea_rm.formats.values.times import parse_duration
from haizea_rm.model.errors import InputError
from haizea_rm.model.resources import amount_of

MAX_TAGS = 64
MAX_INTERVAL = 86400

Amounts: TypeAlias = tuple[tuple[str, int], ...]
KeyPath: TypeAlias = tuple[str | int, ...]


class FieldError(InputError):
    """Says `problem` of the value at `path`, such as roles[1].count."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
        super().__init__(f"{name}: {problem}" if name else problem)
        self.path = path
        self.problem = problem


def parsed_by(parse: Callable[..., object], **options: object) -> BeforeValidator:
    """Lets a function that raises InputError check a field."""
    parse = partial(parse, **options) if options else parse

    def check(value: object) -> object:
        try:
            return parse(value)
        except InputError as error:
            raise ValueError(error) from None  # pydantic adds the path to a ValueError only

    return BeforeValidator(check)


class Section(BaseModel):
    """Keys may be in any letter case, and one whose value is nil is absent."""

    model_config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> dict[str, object]:
        if not isinstance(given, Mapping):
            raise ValueError(f"expected keys with values, not {shown(given)}")
        known = cls.model_fields
        fields = {}
        for spelled, value in given.items():
            key = spelled if spelled in known else cls._known_key(spelled)
            if key in fields:
                raise ValueError(FieldError((key,), "is given twice"))
            if value is not None:
                fields[key] = value
        return fields

    @classmethod
    def _known_key(cls, spelled: object) -> str:
        if (key := normal_key(spelled)) in cls.model_fields:
            return key
        raise ValueError(unknown_key(spelled, cls.model_fields))


def normal_key(spelled: object) -> str:
    return spelled.strip().lower() if isinstance(spelled, str) else shown(spelled)


def unknown_key(spelled: object, known: Iterable[str]) -> FieldError:
    return FieldError((shown(spelled).strip("'"),), f"unknown key; {suggestion(normal_key(spelled), known)}")


@contextmanager
def at_key(*path: str | int) -> Iterator[None]:
    """An InputError raised in the block is about the value at `path`, or a part of it."""
    try:
        yield
    except FieldError as error:
        raise FieldError((*path, *error.path), error.problem) from None
    except InputError as error:
        raise FieldError(path, str(error)) from None


S = TypeVar("S", bound=Section)


def validate(section: type[S], given: object) -> S:
    """Raises a FieldError for the first thing that is wrong."""
    try:
        return section.model_validate(given)
    except ValidationError as errors:
        first = errors.errors()[0]
    if first["type"] == "missing":
        raise FieldError(first["loc"], "is required")
    cause = first["ctx"]["error"].args[0] if first["type"] == "value_error" else first["msg"]
    if isinstance(cause, FieldError):
        raise FieldError(first["loc"] + cause.path, cause.problem)
    raise FieldError(first["loc"], str(cause))


def parse_list(value: object, most: int) -> list[object]:
    if not isinstance(value, list | tuple):
        raise InputError(f"expected a list, not {shown(value)}")
    if len(value) > most:
        raise InputError(f"has {len(value)} entries; the limit is {most}")
    return list(value)


def _parse_tags(value: object) -> frozenset[str]:
    if isinstance(value, str):
        value = [tag for tag in parse_text(value).split(",") if tag.strip()]
    return frozenset(map(parse_label, parse_list(value, MAX_TAGS)))


def _parse_resources(value: object) -> Amounts:
    if not isinstance(value, Mapping):
        raise InputError(f"expected names with amounts, such as {{gpu: 2}}, not {shown(value)}")
    if len(value) > MAX_RESOURCES:
        raise InputError(f"has {len(value)} entries; the limit is {MAX_RESOURCES}")
    amounts = {}
    for spelled, amount in value.items():
        name = parse_label(spelled)
        if name in amounts:
            raise FieldError((name,), "is given twice")
        if name in ("cpu", "mem", "memory"):
            raise FieldError((name,), "has a key of its own, beside resources")
        try:
            amounts[name] = 0 if amount is None else parse_count(amount)
        except InputError as error:
            raise FieldError((name,), str(error)) from None
    return tuple(sorted((name, amount) for name, amount in amounts.items() if amount))


def with_amount(resources: Amounts, name: str, amount: int | None, path: KeyPath) -> Amounts:
    """Adds a resource that the key at `path` implies."""
    if amount is None:
        return resources
    amounts = dict(resources)
    if amounts.setdefault(name, amount) != amount:
        raise FieldError(
            path, f"makes {amount_of(name, amount)}, but resources says {amounts[name]}: leave that out"
        )
    return tuple(sorted(item for item in amounts.items() if item[1]))


def parse_path(value: object) -> str:
    path = parse_text(value, MAX_PATH)
    if not path:
        raise InputError("expected a path")
    return os.path.expanduser(path)


def _parse_interval(value: object, least: int) -> int:
    seconds = parse_duration(value)
    if seconds > MAX_INTERVAL:
        raise InputError(f"{shown(value)} is longer than the limit of a day")
    if seconds < least:
        raise InputError("must be at least 1 second")
    return seconds


Cpu = Annotated[int, parsed_by(parse_cpu)]
Duration = Annotated[int, parsed_by(parse_duration)]
Extras = Annotated[Amounts, parsed_by(_parse_resources)]
FilePath = Annotated[str, parsed_by(parse_path)]
Flag = Annotated[bool, parsed_by(parse_flag)]
Interval = Annotated[int, parsed_by(_parse_interval, least=1)]
Memory = Annotated[int, parsed_by(parse_memory)]
Pause = Annotated[int, parsed_by(_parse_interval, least=0)]
Tags = Annotated[frozenset[str], parsed_by(_parse_tags)]
Text = Annotated[str, parsed_by(parse_text)]
