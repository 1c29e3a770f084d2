"""What a host that lends reports."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import FailFast

from haizea_rm.formats.schema import FieldError, Section, parse_list, parsed_by
from haizea_rm.formats.values.basic import (
    MAX_RESOURCES,
    is_number,
    parse_count,
    parse_label,
    parse_number,
    parse_text,
    shown,
)
from haizea_rm.formats.values.sizes import parse_cpu, parse_size
from haizea_rm.model.errors import InputError
from haizea_rm.model.resources import CORE

MAX_OFFERS = 1000  # in one report, and held for one host

_SPELLINGS = {"cpus": "cpu", "memory": "mem"}


def _parse_amount(name: str, value: object) -> int:
    """What is measured may be nothing, or end in a fraction too small to count."""
    number = parse_number(value) if is_number(str(value)) else None
    if name == "cpu":
        return 0 if number is not None and 0 <= number * CORE < 1 else parse_cpu(value)
    if name in ("mem", "disk"):
        return parse_size(int(number) if number is not None and number >= 0 else value)
    return parse_count(value)


def _parse_amounts(value: object) -> dict[str, int]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected names with amounts, such as {{cpu: 4, mem: 8192}}, not {shown(value)}")
    if len(value) > MAX_RESOURCES:
        raise InputError(f"has {len(value)} entries; the limit is {MAX_RESOURCES}")
    amounts = {}
    for spelled, amount in value.items():
        name = _SPELLINGS.get(label := parse_label(spelled), label)
        if name in amounts:
            raise FieldError((name,), "is given twice")
        try:
            if amount is not None:
                amounts[name] = _parse_amount(name, amount)
        except InputError as error:
            raise FieldError((name,), str(error)) from None
    return amounts


def _parse_id(value: object) -> str:
    if not (offer_id := parse_text(value)):
        raise InputError("an offer's id cannot be empty")
    return offer_id


_Amounts = Annotated[Mapping[str, int], parsed_by(_parse_amounts)]  # cpu in hundredths of a core
_Id = Annotated[str, parsed_by(_parse_id)]


class GivenOffer(Section):
    id: _Id
    resources: _Amounts


class HostReport(Section):
    total: _Amounts | None = None
    offers: Annotated[tuple[GivenOffer, ...], FailFast(), parsed_by(parse_list, most=MAX_OFFERS)] = ()
    rescind: Annotated[tuple[_Id, ...], FailFast(), parsed_by(parse_list, most=MAX_OFFERS)] = ()
