"""What listens. It hands each request to the leader's site, or refuses it while the daemon stands by."""

import json
from http import HTTPStatus
from typing import Any

from haizea_rm.daemon import wire
from haizea_rm.daemon.office import Office
from haizea_rm.daemon.web import FORM, Reply, Request, Site, refusal
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.standing import HEADER, Standing
from haizea_rm.store.users import User

STANDING_BY = "this daemon stands by: send the call to the one that leads"


class Front(Site):
    def __init__(self, clock: Any) -> None:
        super().__init__(_no_answer, lambda *_: None, lambda: STANDING_BY, clock)
        self.office: Office | None = None

    async def reply(self, request: Request, body: bytes) -> Reply:
        office = self.office
        standing = office.standing() if office else Standing.STANDBY
        if office and standing is Standing.LEADER:
            return await office.site.reply(request, body)
        if office and standing is Standing.CUT_OFF:
            reply = await office.site.reply(request, body)
        else:
            reply = _standing_by(request)
        return reply._replace(headers=(*reply.headers, (HEADER, standing.value)))


def _standing_by(request: Request) -> Reply:
    """It tells nothing of the site, so nobody has to sign in for it."""
    if request.path == b"/health":
        report = f"{json.dumps({'status': 'standby'})}\n".encode()
        return Reply(HTTPStatus.SERVICE_UNAVAILABLE, report, "application/json")
    if request.method == b"POST" and not (request.header("Content-Type") or "").startswith(FORM):
        return Reply(HTTPStatus.OK, wire.fault_response(UnavailableError(STANDING_BY)), "text/xml")
    return refusal(HTTPStatus.SERVICE_UNAVAILABLE, STANDING_BY)


async def _no_answer(caller: User, body: bytes) -> bytes:
    raise UnavailableError(STANDING_BY)
