"""The data file that the probes write: JSON, and the tables that haizea-convert-data makes of it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from haizea_rm.formats.files.textfile import MB, LineError, in_file, read_text
from haizea_rm.formats.values.basic import safe_text, shown, suggestion
from haizea_rm.model.errors import InputError

MAX_BYTES = 256 * MB

Number: TypeAlias = int | float
Row: TypeAlias = Mapping[str, object]

_NO_PICKLES = (
    "is not a data file of this version, which is JSON. Haizea's pickled results are not carried over: "
    "run the configuration again, or convert them with Haizea itself"
)


class Data(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal["haizea-data-1"]
    start: str | None
    attributes: dict[str, str]
    run: dict[str, Number | None]
    leases: dict[int, dict[str, Number]]
    counters: dict[str, list[tuple[int, Number] | tuple[int, Number, Number]]]  # time, value, average


def prepare(path: Path) -> None:
    """Fails before a run where `write_data` would after it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise _unwritable(path, "it is a folder" if path.is_dir() else "Permission denied")


def write_data(path: Path, data: Data) -> None:
    try:
        path.write_text(f"{data.model_dump_json()}\n", encoding="utf-8")
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"cannot write the data file {safe_text(str(path))}: {cause}")


def read_data(path: Path) -> Data:
    try:
        return Data.model_validate(json.loads(_text(path)))
    except json.JSONDecodeError as error:
        raise in_file(path, LineError(error.lineno, f"is damaged or cut off: {error.msg}")) from None
    except ValidationError as errors:
        first = errors.errors()[0]
        problem = f"is not a data file: {shown('.'.join(map(str, first['loc'])))}: {first['msg']}"
        raise in_file(path, InputError(problem)) from None
    except InputError as error:
        raise in_file(path, error) from None
    except (RecursionError, ValueError):
        raise in_file(path, InputError("is not a data file: it is too deep, or a number too long")) from None


def _text(path: Path) -> str:
    try:
        text = read_text(path, MAX_BYTES)
    except InputError as error:
        raise InputError(_NO_PICKLES) if "UTF-8" in str(error) else error from None
    if not text.lstrip().startswith("{"):
        raise InputError(_NO_PICKLES)
    return text


def table(runs: Sequence[Data], kind: str, counter: str = "") -> tuple[list[str], Iterator[Row]]:
    """The columns, attributes first, and the rows."""
    if kind == "per-run":
        columns = [name for data in runs for name in data.run]
    elif kind == "per-lease":
        columns = [
            "lease_id",
            *(name for data in runs for figures in data.leases.values() for name in figures),
        ]
    else:
        counter = _counter_named(counter, runs)
        averaged = any(len(point) > 2 for data in runs for point in data.counters.get(counter, [])[:1])
        columns = ["time", "value", *(["average"] if averaged else [])]
    attributes = [name for data in runs for name in data.attributes]
    rows = ({**data.attributes, **row} for data in runs for row in _rows(data, kind, counter))
    return list(dict.fromkeys(attributes + columns)), rows


def counter_names(runs: Sequence[Data]) -> list[str]:
    return list(dict.fromkeys(name for data in runs for name in data.counters))


def _counter_named(spelled: str, runs: Sequence[Data]) -> str:
    names = {name.casefold(): name for name in counter_names(runs)}
    if (key := spelled.strip().casefold()) not in names:
        hint = suggestion(spelled, names.values()) if names else "the runs had no probes"
        raise InputError(f"there is no counter {shown(spelled)}; {hint}")
    return names[key]


def _rows(data: Data, kind: str, counter: str) -> Iterator[Row]:
    if kind == "per-run":
        yield data.run
    elif kind == "per-lease":
        yield from ({"lease_id": lease_id, **figures} for lease_id, figures in sorted(data.leases.items()))
    else:
        for point in data.counters.get(counter, []):
            yield dict(zip(("time", "value", "average"), point, strict=False))
