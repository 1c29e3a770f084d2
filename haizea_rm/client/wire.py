"""Python's values as an XML-RPC call."""

import re
import xmlrpc.client
from collections.abc import Collection, Mapping
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any

from haizea_rm.model.errors import InputError

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def encode_call(method: str, params: tuple[object, ...]) -> bytes:
    try:
        document = xmlrpc.client.dumps(tuple(map(_plain, params)), method, allow_none=True)
    except OverflowError:
        raise InputError(f"a whole number cannot be above {xmlrpc.client.MAXINT}") from None
    if illegal := _NOT_XML.search(document):
        raise InputError(f"text cannot hold the character {illegal[0]!a}")
    return document.encode()


def _plain(value: object) -> Any:
    match value:
        case datetime():
            return value.isoformat(timespec="seconds")  # XML-RPC's own dateTime would drop the offset
        case date():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Enum():
            return value.value
        case Mapping():
            return {key: _plain(item) for key, item in value.items() if item is not None}
        case Collection() if not isinstance(value, str | bytes):
            return list(map(_plain, value))
    return value
