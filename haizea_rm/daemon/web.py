"""HTTP: the addresses served, the limits, signing in, and the checks that keep web pages out."""

import ipaddress
import json
import re
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from http import HTTPStatus
from io import BytesIO
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.python.failure import Failure
from twisted.web import http

from haizea_rm.daemon import wire
from haizea_rm.model.errors import InputError, UnavailableError
from haizea_rm.store.users import User

MAX_BODY = 2**20  # bytes
IDLE_TIMEOUT = 60  # seconds
MAX_CONNECTIONS = 500  # leaves half of a usual 1024 file descriptors for the store and the hosts

_XML = "text/xml; charset=utf-8"
_CHALLENGE = ("WWW-Authenticate", 'Basic realm="haizea", charset="UTF-8"')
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
            self.channel.factory.note_use(self.channel)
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
    factory: "Site"

    def connectionMade(self) -> None:  # noqa: N802
        super().connectionMade()  # type: ignore[no-untyped-call]
        self.factory.note_use(self)

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]  # noqa: N802
        self.factory.channels.pop(self, None)
        super().connectionLost(reason)  # type: ignore[no-untyped-call]


class Site(http.HTTPFactory):
    protocol = _Channel  # type: ignore[assignment]

    def __init__(
        self,
        answer: Callable[[User, bytes], Awaitable[bytes]],
        sign_in: Callable[[bytes | None, str], User | None],
        problem: Callable[[], str],
        clock: IReactorTime,
    ) -> None:
        """`sign_in` gets the Authorization header and the client's address."""
        super().__init__(timeout=IDLE_TIMEOUT, reactor=clock)
        self._answer = answer
        self._sign_in = sign_in
        self._problem = problem
        self.names: Collection[str] = ()  # what clients may call this machine, besides any IP address
        self.channels: dict[_Channel, Any] = {}  # the open ones' transports, the longest unused first

    def note_use(self, channel: _Channel) -> None:
        """At the limit the stalest connection goes, so that idle ones cannot lock everyone out."""
        self.channels.pop(channel, None)
        self.channels[channel] = channel.transport
        if len(self.channels) > MAX_CONNECTIONS:
            self.channels.pop(next(iter(self.channels))).abortConnection()

    def log(self, request: http.Request) -> None:
        """The log is for decisions, not for requests."""

    async def reply(self, request: Request, body: bytes) -> Reply:
        host, origin = request.header("Host"), request.header("Origin")
        if host is not None and not self._is_ours(host):
            return _refusal(
                HTTPStatus.FORBIDDEN, "unknown Host: add this name to the daemon's `server_names`"
            )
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
            return any(fnmatchcase(match["name"] or "", name.lower()) for name in self.names)
        return True

    async def _rpc(self, request: Request, body: bytes) -> Reply:
        try:
            caller = self._caller(request)
        except UnavailableError as error:
            return Reply(HTTPStatus.OK, wire.fault_response(error), _XML)
        if caller is None:
            return _refusal(HTTPStatus.UNAUTHORIZED, "sign in with your name and token", _CHALLENGE)
        if request.method != b"POST":
            return _refusal(HTTPStatus.METHOD_NOT_ALLOWED, "XML-RPC calls are POSTed here", ("Allow", "POST"))
        # A browser sends XML to another origin only after asking, and we never agree.
        if (request.header("Content-Type") or "").partition(";")[0].strip() not in (
            "text/xml",
            "application/xml",
        ):
            return _refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Type must be text/xml")
        return Reply(HTTPStatus.OK, await self._answer(caller, body), _XML)

    def _caller(self, request: Request) -> User | None:
        peer = getattr(request.getClientAddress(), "host", "")  # type: ignore[no-untyped-call]
        return self._sign_in(request.getHeader(b"Authorization"), peer)

    def _health(self, request: Request) -> Reply:
        if request.method not in (b"GET", b"HEAD"):
            return _refusal(HTTPStatus.METHOD_NOT_ALLOWED, "use GET", ("Allow", "GET, HEAD"))
        problem = self._problem()
        report = {"status": "failing" if problem else "ok"}
        with suppress(UnavailableError):
            if problem and self._caller(request):
                report["problem"] = problem
        status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
        return Reply(status, f"{json.dumps(report)}\n".encode(), "application/json")


def _refusal(status: HTTPStatus, text: str, *headers: tuple[str, str]) -> Reply:
    return Reply(status, f"{text}\n".encode(), headers=headers)
