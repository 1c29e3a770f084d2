"""What listens. It hands each request to the leader's server, or refuses it while the daemon stands by."""

import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from haizea_rm.daemon.app.leader import Leader
from haizea_rm.daemon.http.server import FORM, READING, HttpServer, Reply, Request, refusal
from haizea_rm.daemon.http.xmlrpc import wire
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.leadership import HEADER, Leadership
from haizea_rm.store.tables.users import User

STANDING_BY = "this daemon stands by: send the call to the one that leads"


class HttpListener(HttpServer):
    def __init__(self, clock: Any) -> None:
        super().__init__(_no_answer, lambda *_: None, lambda: STANDING_BY, clock)
        self.leader: Leader | None = None
        self.trouble: Callable[[], str] = str  # why a shared database does not answer, if it does not

    async def reply(self, request: Request, body: bytes) -> Reply:
        leader = self.leader
        leadership = leader.leadership() if leader else Leadership.STANDBY
        if leader and leadership is not Leadership.STANDBY:
            reply = await leader.server.reply(request, body)
        else:
            reply = _standing_by(request)
        if request.path == b"/metrics" and request.method in READING:
            reply = self._with_leadership(reply, leader, leadership)
        if leadership is Leadership.LEADER:
            return reply
        return reply._replace(headers=(*reply.headers, (HEADER, leadership.value)))

    def _with_leadership(self, metrics: Reply, leader: Leader | None, leadership: Leadership) -> Reply:
        """Prometheus takes a 503 for a dead daemon. In its place anyone is told what /health tells them."""
        from haizea_rm.daemon.http.metrics.leadership import CONTENT_TYPE, LeadershipCollector

        if metrics.status not in (HTTPStatus.OK, HTTPStatus.SERVICE_UNAVAILABLE):
            return metrics
        complete, leads = metrics.status is HTTPStatus.OK, leadership is Leadership.LEADER
        healthy = leads and complete and not leader.services.engine.problem if leader else not self.trouble()
        own = LeadershipCollector(leads=leads, healthy=healthy).text()
        return Reply(HTTPStatus.OK, own + (metrics.body if complete else b""), CONTENT_TYPE)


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
