"""The daemon's calls, typed."""

import re
import xmlrpc.client
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, cast
from xml.parsers.expat import ExpatError

from haizea_rm.client.errors import ForbiddenError, UnreachableError
from haizea_rm.client.login import Login, find_login
from haizea_rm.client.structs import (
    CallerStruct,
    EffectStruct,
    HostDetails,
    HostStruct,
    LeaseDetails,
    LeaseStruct,
)
from haizea_rm.client.transport import Transport, not_haizea
from haizea_rm.model.errors import ConflictError, InputError, NotFoundError, UnavailableError

Struct = TypeVar("Struct", bound=Mapping[str, object])
Result = TypeVar("Result")

PAGE_SIZE = 1000
_ERRORS = {
    error.code: error
    for error in (InputError, ForbiddenError, NotFoundError, ConflictError, UnavailableError)
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Client:
    """Each method raises a HaizeaError: the one for the daemon's fault, or UnreachableError."""

    def __init__(self, server: Login | str | None = None, timeout: float = 30) -> None:
        login = server if isinstance(server, Login) else find_login(server)
        self._address = login.address
        self._transport = Transport(login, timeout)

    def whoami(self) -> CallerStruct:
        return self._struct(CallerStruct, self._call(dict, "whoami"))

    def create_lease(self, request: Mapping[str, object]) -> int:
        return self._call(int, "create_lease", dict(request))

    def cancel_lease(self, lease_id: int) -> None:
        self._call(int, "cancel_lease", lease_id)

    def get_lease(self, lease_id: int) -> LeaseDetails:
        return self._struct(LeaseDetails, self._call(dict, "get_lease", lease_id))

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

    def get_host(self, name: str) -> HostDetails:
        return self._struct(HostDetails, self._call(dict, "get_host", name))

    def set_host_state(self, name: str, state: str, reason: str = "") -> EffectStruct:
        return self._struct(EffectStruct, self._call(dict, "set_host_state", name, state, reason))

    def _list(self, kind: type[Struct], method: str, *params: object) -> list[Struct]:
        return [self._struct(kind, item) for item in self._call(list, method, *params)]

    def _struct(self, kind: type[Struct], value: object) -> Struct:
        if not isinstance(value, dict) or not value.keys() >= kind.__annotations__.keys():
            raise self._not_haizea("its answer lacks the expected keys")
        return cast(Struct, value)

    def _call(self, kind: type[Result], method: str, *params: object) -> Result:
        answer = self._transport.post(_encode(method, params))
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

    def _not_haizea(self, cause: str) -> UnreachableError:
        return not_haizea(self._address, cause)


def _encode(method: str, params: tuple[Any, ...]) -> bytes:
    try:
        document = xmlrpc.client.dumps(params, method, allow_none=True)
    except OverflowError:
        raise InputError(f"a whole number cannot be above {xmlrpc.client.MAXINT}") from None
    if illegal := _NOT_XML.search(document):
        raise InputError(f"text cannot hold the character {illegal[0]!a}")
    return document.encode()
