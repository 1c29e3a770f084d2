"""The daemon's calls, typed."""

import os
import re
import xmlrpc.client
from collections.abc import Iterator, Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar, cast
from xml.parsers.expat import ExpatError

from haizea_rm.client.address import parse_address
from haizea_rm.client.errors import UnreachableError
from haizea_rm.client.structs import HostStruct, LeaseStruct
from haizea_rm.model.errors import ConflictError, InputError, NotFoundError, UnavailableError

Struct = TypeVar("Struct", LeaseStruct, HostStruct)
Result = TypeVar("Result")

PAGE_SIZE = 1000
_ERRORS = {error.code: error for error in (InputError, NotFoundError, ConflictError, UnavailableError)}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Client:
    """Each method raises a HaizeaError: the one for the daemon's fault, or UnreachableError."""

    def __init__(self, server: str | None = None, timeout: float = 30) -> None:
        self._address = parse_address(server or os.environ.get("HAIZEA_SERVER") or "127.0.0.1")
        self._timeout = timeout

    def create_lease(self, request: Mapping[str, object]) -> int:
        return self._call(int, "create_lease", dict(request))

    def cancel_lease(self, lease_id: int) -> None:
        self._call(int, "cancel_lease", lease_id)

    def get_lease(self, lease_id: int) -> LeaseStruct:
        return self._struct(LeaseStruct, self._call(dict, "get_lease", lease_id))

    def get_leases(self, **filters: object) -> Iterator[LeaseStruct]:
        """The leases that match `state`, `type`, `owner` and `finished`, by id, fetched a page at a time."""
        after_id = 0
        while page := self._list(
            LeaseStruct, "get_leases", filters | {"after_id": after_id, "limit": PAGE_SIZE}
        ):
            yield from page
            after_id = page[-1]["id"]

    def get_queue(self) -> list[LeaseStruct]:
        return self._list(LeaseStruct, "get_queue")

    def get_hosts(self) -> list[HostStruct]:
        return self._list(HostStruct, "get_hosts")

    def _list(self, kind: type[Struct], method: str, *params: object) -> list[Struct]:
        return [self._struct(kind, item) for item in self._call(list, method, *params)]

    def _struct(self, kind: type[Struct], value: object) -> Struct:
        if not isinstance(value, dict) or not value.keys() >= kind.__annotations__.keys():
            raise self._not_haizea("its answer lacks the expected keys")
        return cast(Struct, value)

    def _call(self, kind: type[Result], method: str, *params: object) -> Result:
        answer = self._post(_encode(method, params))
        try:
            (result,), _ = xmlrpc.client.loads(answer, use_builtin_types=True)
        except xmlrpc.client.Fault as fault:
            if fault.faultCode in _ERRORS:
                raise _ERRORS[fault.faultCode](fault.faultString) from None
            raise self._not_haizea(f"fault {fault.faultCode}: {fault.faultString}") from None
        except (xmlrpc.client.ResponseError, ExpatError, LookupError, TypeError, ValueError) as error:
            raise self._not_haizea("its answer is not XML-RPC") from error
        if not isinstance(result, kind):
            raise self._not_haizea(f"{method} gave the wrong kind of answer")
        return result

    def _post(self, body: bytes) -> bytes:
        # Not ServerProxy: it has no time limit, and sends a call again after a reset, which could book twice.
        scheme, host, port, path = self._address
        connect = HTTPSConnection if scheme == "https" else HTTPConnection
        with closing(connect(host, port, timeout=self._timeout)) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise UnreachableError(
                    f"cannot reach a daemon at {self._address}: {error.strerror or error}. "
                    "Start one with `haizea serve`, or name another with -s or HAIZEA_SERVER."
                ) from error
            try:
                connection.request("POST", path, body, {"Content-Type": "text/xml"})
                response = connection.getresponse()
                answer = response.read()
            except (OSError, HTTPException) as error:
                raise UnreachableError(
                    f"no answer from a daemon at {self._address}: {str(error).strip()}. "
                    "The call was sent, and may have taken effect."
                ) from error
        if response.status != HTTPStatus.OK:
            raise self._not_haizea(f"HTTP {response.status} {response.reason}")
        return answer

    def _not_haizea(self, cause: str) -> UnreachableError:
        return UnreachableError(f"{self._address} did not answer as a Haizea daemon does: {cause}")


def _encode(method: str, params: tuple[Any, ...]) -> bytes:
    try:
        document = xmlrpc.client.dumps(params, method, allow_none=True)
    except OverflowError:
        raise InputError(f"a whole number cannot be above {xmlrpc.client.MAXINT}") from None
    if illegal := _NOT_XML.search(document):
        raise InputError(f"text cannot hold the character {illegal[0]!a}")
    return document.encode()
