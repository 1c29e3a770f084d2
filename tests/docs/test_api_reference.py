"""The reference of the API has the code's methods, keys and states, and no others."""

from haizea_rm.client.structs import LeaseDetails
from haizea_rm.formats.requests.request import _RequestFields
from haizea_rm.model.states import TRANSITIONS, State
from tests.support.commands import ROOT
from tests.support.manual import first_column, sections, tables

API = sections("reference/api.md")


def test_the_methods_and_the_keys_of_a_host(start_daemon):
    rpc = start_daemon().rpc
    calls = {name for name in first_column("\n".join(API.values())) if "(" in name}
    assert {call.partition("(")[0] for call in calls} == set(rpc.system.listMethods())
    assert first_column(API["A host"]) == set(rpc.get_hosts()[0])


def test_the_keys_of_a_request():
    assert first_column(API["A request"]) == set(_RequestFields.model_fields)


def test_the_keys_of_a_lease():
    assert first_column(API["A lease"]) == set(LeaseDetails.__annotations__)


def test_the_states_and_their_changes():
    [(_, rows)] = tables((ROOT / "docs/reference/states.md").read_text())
    assert [(number, name, following) for number, name, _, following in rows] == [
        (str(state.value), state.label, ", ".join(after.label for after in sorted(TRANSITIONS[state])))
        for state in State
    ]
