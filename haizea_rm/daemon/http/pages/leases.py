"""A lease's page, and the queue's."""

from http import HTTPStatus
from itertools import islice

from haizea_rm.daemon.http.pages.visit import Visit, picked, redirect
from haizea_rm.daemon.http.replies import Reply
from haizea_rm.formats.values.basic import named, parse_word
from haizea_rm.model.errors import HaizeaError
from haizea_rm.model.states import FINISHED

_DONE = {
    "booked": "Booked.",
    "extend": "Extended.",
    "move": "Moved.",
    "confirm": "Confirmed.",
    "cancel": "Cancelled.",
    "cancel-series": "The series is cancelled.",
}


async def show(visit: Visit, lease_id: str, status: int = HTTPStatus.OK, error: str = "") -> Reply:
    lease = await visit.ask(visit.operations.get_lease, lease_id)
    return await visit.show(
        "lease.html",
        status,
        lease=lease,
        finished=lease["state"] in FINISHED,
        controls=lease["ssh_key"] is not None,  # the operation shows it only to those who may change it
        done=_DONE.get(visit.query.get("done", "")),
        error=error,
    )


async def change(visit: Visit, lease_id: str) -> Reply:
    operations, form = visit.operations, visit.form
    action = named("action", parse_word, form.get("action", ""), words=_DONE.keys() - {"booked"})
    try:
        match action:
            case "extend" | "move":
                await visit.ask(operations.update_lease, lease_id, picked(form, "extend", "start"))
            case "confirm":
                await visit.ask(operations.confirm_lease, lease_id)
            case "cancel":
                await visit.ask(operations.cancel_lease, lease_id)
            case "cancel-series":
                lease = await visit.ask(operations.get_lease, lease_id)
                await visit.ask(operations.cancel_series, lease["series"] or lease_id)
    except HaizeaError as error:
        return await show(visit, lease_id, error.code, str(error))
    return redirect(f"/leases/{lease_id}?done={action}")


async def queue(visit: Visit) -> Reply:
    rows = visit.rows
    leases = await visit.ask(lambda caller: islice(visit.operations.get_queue(caller), rows.stop + 1))
    return await visit.show("queue.html", leases=leases[rows], more=len(leases) > rows.stop)
