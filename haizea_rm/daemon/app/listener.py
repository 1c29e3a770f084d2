"""Hands each request to the leader's routes, or refuses it while the daemon stands by."""

from collections.abc import Callable
from http import HTTPStatus

from twisted.web.resource import Resource

from haizea_rm.daemon.app.leader import Leader
from haizea_rm.daemon.http.metrics.leadership import CONTENT_TYPE, LeadershipCollector
from haizea_rm.daemon.http.replies import Reply, json_reply, refusal, set_headers
from haizea_rm.daemon.http.server import READING, Request
from haizea_rm.daemon.http.xmlrpc import wire
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.leadership import HEADER, Leadership

STANDING_BY = "this daemon stands by: send the call to the one that leads"


class HttpListener:
    def __init__(self, leader: Callable[[], Leader | None], trouble: Callable[[], str]) -> None:
        """`trouble` says why a shared database does not answer, if it does not."""
        self._leader, self._trouble = leader, trouble

    async def respond(self, request: Request) -> Resource:
        leader = self._leader()
        leadership = leader.leadership() if leader else Leadership.STANDBY
        if leadership is not Leadership.LEADER:
            set_headers(request, {HEADER: leadership.value})
        if leader and leadership is not Leadership.STANDBY:
            reply = await leader.routes.respond(request)
        else:
            reply = _standing_by(request)
        if request.path == b"/metrics" and request.method in READING:
            assert isinstance(reply, Reply)
            return self._with_leadership(reply, leader, leadership)
        return reply

    def _with_leadership(self, metrics: Reply, leader: Leader | None, leadership: Leadership) -> Reply:
        """Prometheus takes a 503 for a dead daemon. In its place anyone is told what /health tells them."""
        if metrics.status not in (HTTPStatus.OK, HTTPStatus.SERVICE_UNAVAILABLE):
            return metrics
        complete, leads = metrics.status is HTTPStatus.OK, leadership is Leadership.LEADER
        healthy = leads and complete and not leader.services.engine.problem if leader else not self._trouble()
        own = LeadershipCollector(leads=leads, healthy=healthy).text()
        return Reply(HTTPStatus.OK, own + (metrics.body if complete else b""), CONTENT_TYPE)


def _standing_by(request: Request) -> Reply:
    """It tells nothing of the site, so nobody has to sign in for it."""
    if request.path == b"/health":
        return json_reply({"status": "standby"}, HTTPStatus.SERVICE_UNAVAILABLE)
    if request.method == b"POST" and not request.is_form:
        return Reply(HTTPStatus.OK, wire.fault_response(UnavailableError(STANDING_BY)), "text/xml")
    return refusal(HTTPStatus.SERVICE_UNAVAILABLE, STANDING_BY)
