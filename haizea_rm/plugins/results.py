"""Reading and checking what a plugin gave. This runs in the worker, within the plugin's time limit."""

import ast
import json
import re
import reprlib
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from math import isfinite
from numbers import Real
from typing import Any

from haizea_rm.model.hosts import host_set
from haizea_rm.model.resources import MAX_AMOUNT
from haizea_rm.model.settings.plugins import Kind
from haizea_rm.plugins.messages import PluginError, one_line

_AS_JSON = bytes.maketrans(b"'()", b'"[]')
_NOT_AS_JSON = re.compile(rb"\"|\('[^']*'\)")  # brackets round one string make no list
_VM = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,9}))?")


def checked(kind: Kind, result: object, ids: Mapping[str, int]) -> object:
    """With hosts as their ids."""
    match kind:
        case Kind.ADMIT:
            return _objection(result)
        case Kind.FILTER:
            return host_set(_known(_names(result), ids))
        case Kind.SCORE:
            return _costs(result, ids)
        case Kind.PREEMPT:
            return _rank(result)
        case Kind.BALANCE:
            return _proposal(result, ids)


def literal(kind: Kind, printed: bytes) -> object:
    if kind in (Kind.FILTER, Kind.SCORE) and printed.startswith(b"[") and not _NOT_AS_JSON.search(printed):
        # Python's parser would take longer over 1,000 hosts than all the rest of a booking.
        with suppress(ValueError, RecursionError):
            return json.loads(printed.translate(_AS_JSON))
    text = printed.decode(errors="replace").strip()
    if not text:
        raise PluginError("it neither returned nor printed a result")
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise PluginError(f"it printed {text[:80]!r}, which is not one Python value") from None


def _costs(result: Any, ids: Mapping[str, int]) -> dict[int, float]:
    with suppress(TypeError, ValueError):
        pairs = list(result.items() if isinstance(result, Mapping) else result)
        names, values = zip(*pairs, strict=True) if pairs else ((), ())
        if not isinstance(result, str) and _are_numbers(values):
            costs: dict[Any, float] = dict(zip(map(ids.get, names), map(float, values), strict=True))
            known = len(names) if costs.pop(None, None) is None else len(_known(names, ids))
            if len(costs) == known:
                return costs
    raise _wrong(result, "a list of (host, cost) pairs, each host once with a finite number")


def _objection(result: object) -> str | None:
    """None if the request is admitted."""
    if isinstance(result, bool):
        return None if result else "it gave no reason"
    if isinstance(result, str) and result.strip():
        return one_line(result)
    raise _wrong(result, "True, False or the reason for a refusal")


def _rank(result: Any) -> float:
    if not _are_numbers([result]):
        raise _wrong(result, "a finite number")
    return float(result)


def _proposal(result: object, ids: Mapping[str, int]) -> tuple[int, int, list[int]] | None:
    """The lease, its VM or 0 for any, and the destinations."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise _wrong(result, "(vm, [host, ...]), or ('', []) for no move")
    vm, destinations = result[0], _names(result[1])
    if vm in ("", None) or not destinations:
        return None
    if not (match := _VM.fullmatch(str(vm))):
        raise _wrong(vm, "a VM such as '7.1', or a lease's id")
    return int(match[1]), int(match[2] or 0), _known(destinations, ids)


def cap(value: object) -> int:
    if type(value) is not int or not 0 <= value <= MAX_AMOUNT:
        raise PluginError(f"it set vm.max_per_host to {reprlib.repr(value)}: expected a whole number from 1")
    return value


def _names(result: object) -> list[str]:
    if isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping):
        names = list(result)
        if all(issubclass(kind, str) for kind in set(map(type, names))):
            return names
    raise _wrong(result, "a list of host names")


def _known(names: Collection[str], ids: Mapping[str, int]) -> list[int]:
    """A host may leave the site before a plugin's list is mended; but a list of strangers is a mistake."""
    known = list(filter(None, map(ids.get, names)))
    if len(known) < len(names):
        strangers = f"hosts that the site does not have: {reprlib.repr([n for n in names if n not in ids])}"
        if not known:
            raise PluginError(f"it named only {strangers}")
        print(f"ignored {strangers}", file=sys.stderr)
    return known


def _are_numbers(values: Collection[Any]) -> bool:
    kinds = set(map(type, values))
    real = all(issubclass(kind, Real) for kind in kinds) and bool not in kinds
    try:
        return real and all(map(isfinite, values))
    except OverflowError:
        return False


def _wrong(result: object, expected: str) -> PluginError:
    return PluginError(f"it gave {reprlib.repr(result)}: expected {expected}")
