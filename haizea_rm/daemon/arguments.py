"""The arguments of calls, other than a request for a lease. Errors name the field."""

from typing import Annotated

from haizea_rm.formats.schema import FieldError, Flag, Section, Text, parsed_by, validate
from haizea_rm.formats.values import parse_count, parse_word, shown
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import HostState
from haizea_rm.model.request import LeaseType
from haizea_rm.model.states import FINISHED, State
from haizea_rm.store.store import Search

_MAX_NUMBER = 2**63 - 1
_STATES = {state.label.lower(): state for state in State}


def parse_id(field: str, value: object) -> int:
    """Any whole number will do: whether something has that id is another question."""
    try:
        return parse_count(value, -_MAX_NUMBER, _MAX_NUMBER)
    except InputError:
        raise FieldError((field,), f"expected a whole number, not {shown(value)}") from None


def parse_struct(field: str, value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise FieldError((field,), f"expected a struct, not {shown(value)}")
    return value


def _parse_state(value: object) -> State:
    if isinstance(value, str) and not value.strip().isdigit():
        return _STATES[parse_word(value, _STATES)]
    return State(parse_count(value, 0, max(State)))


def _parse_type(value: object) -> LeaseType:
    return LeaseType(parse_word(value, [kind.lower() for kind in LeaseType]).upper())


class _Filter(Section):
    state: Annotated[State, parsed_by(_parse_state)] | None = None
    type: Annotated[LeaseType, parsed_by(_parse_type)] | None = None
    owner: Text | None = None
    finished: Flag = False
    after_id: Annotated[int, parsed_by(parse_count)] = 0
    limit: Annotated[int, parsed_by(parse_count, least=1)] | None = None


def parse_search(value: object) -> Search:
    given = validate(_Filter, parse_struct("filter", value))
    history = given.finished or given.state in FINISHED
    return Search(given.state, given.type, given.owner, history, given.after_id, given.limit)


class _HostName(Section):
    name: Text


def parse_name(value: object) -> str:
    return validate(_HostName, {"name": value}).name


class _HostChange(Section):
    state: Annotated[HostState, parsed_by(parse_word, words=HostState)]
    reason: Text = ""


def parse_host_change(state: object, reason: object) -> tuple[HostState, str]:
    given = validate(_HostChange, {"state": state, "reason": reason})
    return given.state, given.reason
