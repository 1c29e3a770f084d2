"""The list of hosts, and a host's page, where operators drain and restore it."""

from collections import Counter
from http import HTTPStatus
from urllib.parse import quote

from haizea_rm.daemon.http.pages.booking import REPEATS, repetition
from haizea_rm.daemon.http.pages.visit import Visit, picked, redirect
from haizea_rm.daemon.http.replies import Reply
from haizea_rm.formats.values.basic import named, parse_word
from haizea_rm.model.errors import HaizeaError
from haizea_rm.model.hosts import HostState


async def listing(visit: Visit) -> Reply:
    site = visit.overview.hosts()
    text, state = visit.query.get("find", "").casefold(), visit.query.get("state", "")
    state = state and named("state", parse_word, state, words=HostState)
    found = [
        host
        for host in site
        if state in ("", host.status) and (text in host.name.lower() or text in host.tags)
    ]
    counts = Counter(host.status for host in site)
    states = {each.value: counts[each] for each in HostState}
    return await visit.show("hosts.html", hosts=found, states=states, state=state)


async def show(
    visit: Visit, name: str, status: int = HTTPStatus.OK, error: str = "", outcome: object = None
) -> Reply:
    host = await visit.ask(visit.operations.get_host, name)
    return await visit.show("host.html", status, host=host, error=error, outcome=outcome, repeats=REPEATS)


async def change(visit: Visit, name: str) -> Reply:
    operations, form = visit.operations, visit.form
    try:
        if form.get("action") == "maintain":
            window = {"hosts": name} | picked(form, "hosts", "start", "duration", "end", "name")
            window |= repetition(form)
            return redirect(f"/leases/{await visit.ask(operations.create_maintenance, window)}?done=booked")
        if form.get("action") == "discard":
            await visit.ask(operations.discard_vm, name, form.get("lease"), form.get("vm"))
            return redirect(f"/hosts/{quote(name)}")
        outcome = await visit.ask(operations.set_host_state, name, form.get("state"), form.get("reason"))
    except HaizeaError as error:
        return await show(visit, name, error.code, str(error))
    return await show(visit, name, outcome=outcome)
