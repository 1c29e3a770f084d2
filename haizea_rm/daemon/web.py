"""HTTP: the addresses served, the limits on a request, and the checks that keep web pages out."""

import ipaddress
import json
import re
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus
from io import BytesIO
from typing import NamedTuple

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.web import http

from haizea_rm.daemon import wire
from haizea_rm.model.errors import InputError

MAX_BODY = 2**20  # bytes
IDLE_TIMEOUT = 60  # seconds

_XML = "text/xml; charset=utf-8"
_AUTHORITY = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:\[\]]+?)\.?)(?::\d*)?")


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


class Request(http.Request):
    """Unlike Twisted's own, it never holds more than MAX_BODY, and parses no forms."""

    def __init__(self, channel: http.HTTPChannel, queued: object = False) -> None:
        super().__init__(channel, queued, parsePOSTFormSubmission=False)
        self._body = self.content = BytesIO()

    def gotLength(self, length: int | None) -> None:  # noqa: N802
        if length is not None and length > MAX_BODY:
            self._refuse_body()

    def handleContentChunk(self, data: bytes) -> None:  # noqa: N802
        if not self.startedWriting:
            self._body.write(data)
            if self._body.tell() > MAX_BODY:
                self._refuse_body()

    def process(self) -> None:
        Deferred.fromCoroutine(self._respond())

    async def _respond(self) -> None:
        ended = self.notifyFinish().addErrback(lambda _: None)
        if not self.startedWriting:
            reply = await self.channel.factory.reply(self, self._body.getvalue())
            if ended.called:  # the client has gone
                return
            self._send(reply)
        self.finish()  # type: ignore[no-untyped-call]

    def header(self, name: str) -> str | None:
        value = self.getHeader(name.encode())
        return None if value is None else value.decode("latin-1").lower()

    def _refuse_body(self) -> None:
        """Answer at once, but read on and drop the rest: a client that is cut off never sees the answer."""
        self.clientproto = b"HTTP/1.1"  # Twisted only sets it after the body
        self.requestHeaders.removeHeader(b"Expect")
        self.channel.persistent = False
        error = InputError(f"the request is too large: the limit is {MAX_BODY} bytes")
        self._send(Reply(HTTPStatus.OK, wire.fault_response(error), _XML, (("Connection", "close"),)))

    def _send(self, reply: Reply) -> None:
        self.setResponseCode(reply.status)
        for name, value in (
            ("Content-Type", reply.content_type),
            ("Content-Length", str(len(reply.body))),
            ("X-Content-Type-Options", "nosniff"),
            *reply.headers,
        ):
            self.responseHeaders.addRawHeader(name, value)
        self.write(reply.body)  # type: ignore[no-untyped-call]


class _Channel(http.HTTPChannel):
    requestFactory = Request  # type: ignore[assignment]  # noqa: N815


class Site(http.HTTPFactory):
    protocol = _Channel  # type: ignore[assignment]

    def __init__(
        self,
        answer: Callable[[bytes], Awaitable[bytes]],
        problem: Callable[[], str],
        names: Collection[str],
        clock: IReactorTime,
    ) -> None:
        """`names` are what clients may call this machine, besides any IP address."""
        super().__init__(timeout=IDLE_TIMEOUT, reactor=clock)
        self._answer = answer
        self._problem = problem
        self._names = {name.lower() for name in names}

    def log(self, request: http.Request) -> None:
        """The log is for decisions, not for requests."""

    async def reply(self, request: Request, body: bytes) -> Reply:
        host, origin = request.header("Host"), request.header("Origin")
        if host is not None and not self._is_ours(host):
            return _refusal(HTTPStatus.FORBIDDEN, "unknown Host: use an IP address, or the name in `listen`")
        if origin is not None and origin.partition("://")[2] != host:
            return _refusal(HTTPStatus.FORBIDDEN, "a web page from another Origin may not call this daemon")
        if request.path in (b"/", b"/RPC2"):
            return await self._rpc(request, body)
        if request.path == b"/health":
            return self._health(request)
        return _refusal(HTTPStatus.NOT_FOUND, "this daemon serves XML-RPC at / and /RPC2, and /health")

    def _is_ours(self, authority: str) -> bool:
        """A page can have its own name resolve to us (DNS rebinding), but cannot do that with an address."""
        if not (match := _AUTHORITY.fullmatch(authority)):
            return False
        try:
            ipaddress.ip_address(match["v6"] or match["name"])
        except ValueError:
            return match["name"] in self._names
        return True

    async def _rpc(self, request: Request, body: bytes) -> Reply:
        if request.method != b"POST":
            return _refusal(HTTPStatus.METHOD_NOT_ALLOWED, "XML-RPC calls are POSTed here", allow="POST")
        # A browser sends XML to another origin only after asking, and we never agree.
        if (request.header("Content-Type") or "").partition(";")[0].strip() not in (
            "text/xml",
            "application/xml",
        ):
            return _refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Type must be text/xml")
        return Reply(HTTPStatus.OK, await self._answer(body), _XML)

    def _health(self, request: Request) -> Reply:
        if request.method not in (b"GET", b"HEAD"):
            return _refusal(HTTPStatus.METHOD_NOT_ALLOWED, "use GET", allow="GET, HEAD")
        problem = self._problem()
        report = {"status": "failing", "problem": problem} if problem else {"status": "ok"}
        status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
        return Reply(status, f"{json.dumps(report)}\n".encode(), "application/json")


def _refusal(status: HTTPStatus, text: str, allow: str = "") -> Reply:
    return Reply(status, f"{text}\n".encode(), headers=(("Allow", allow),) if allow else ())
