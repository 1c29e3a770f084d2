"""HTTP: the limits, the table of addresses, signing in, and the checks that keep other sites' pages out."""

import ipaddress
import json
import logging
import re
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from http import HTTPStatus
from io import BytesIO
from typing import Any, NamedTuple, TypeAlias

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.python.failure import Failure
from twisted.web import http

from haizea_rm.daemon.http.xmlrpc import wire
from haizea_rm.daemon.operations.access import require_method
from haizea_rm.model.errors import HaizeaError, InputError, UnavailableError
from haizea_rm.store.tables.users import User

log = logging.getLogger(__name__)

MAX_BODY = 2**20  # bytes
IDLE_TIMEOUT = 60  # seconds
MAX_CONNECTIONS = 500  # leaves half of a usual 1024 file descriptors for the store and the hosts
FORM = "application/x-www-form-urlencoded"
READING = (b"GET", b"HEAD")

_XML = "text/xml; charset=utf-8"
CHALLENGE = ("WWW-Authenticate", 'Basic realm="haizea", charset="UTF-8"')
_AUTHORITY = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:\[\]]+?)\.?)(?::\d*)?")


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


def refusal(status: HTTPStatus, text: str, *headers: tuple[str, str]) -> Reply:
    return Reply(status, f"{text}\n".encode(), headers=headers)


_SIGN_IN_FIRST = refusal(HTTPStatus.UNAUTHORIZED, "sign in with your name and token", CHALLENGE)
_ONLY_GET = refusal(HTTPStatus.METHOD_NOT_ALLOWED, "use GET", ("Allow", "GET, HEAD"))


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

    @property
    def peer(self) -> str:
        return getattr(self.getClientAddress(), "host", "")  # type: ignore[no-untyped-call]

    def _refuse_body(self) -> None:
        """Answer at once, but read on and drop the rest: a client that is cut off never sees the answer."""
        self.clientproto = b"HTTP/1.1"  # Twisted only sets it after the body
        self.requestHeaders.removeHeader(b"Expect")
        self.channel.persistent = False
        error = InputError(f"the request is too large: the limit is {MAX_BODY} bytes")
        reply = Reply(HTTPStatus.OK, wire.fault_response(error), _XML)
        if (self.header("Content-Type") or "").startswith(FORM):
            reply = refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error))
        self._send(reply._replace(headers=(("Connection", "close"),)))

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


Route: TypeAlias = Callable[[Request, bytes], Awaitable[Reply]]  # gets the body too


class _Channel(http.HTTPChannel):
    requestFactory = Request  # type: ignore[assignment]  # noqa: N815
    factory: "HttpServer"

    def connectionMade(self) -> None:  # noqa: N802
        super().connectionMade()  # type: ignore[no-untyped-call]
        self.factory.note_use(self)

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]  # noqa: N802
        self.factory.channels.pop(self, None)
        super().connectionLost(reason)  # type: ignore[no-untyped-call]


class HttpServer(http.HTTPFactory):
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
        self.sign_in = sign_in
        self._problem = problem
        self.names: Collection[str] = ()  # what clients may call this machine, besides any IP address
        self.channels: dict[_Channel, Any] = {}  # the open ones' transports, the longest unused first
        self.routes: dict[bytes, Route] = {b"/": self._root, b"/RPC2": self._rpc, b"/health": self._health}
        self.elsewhere: Route = _nothing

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
            return refusal(HTTPStatus.FORBIDDEN, "unknown Host: add this name to the daemon's `server_names`")
        if origin is not None and origin.partition("://")[2] != host:
            return refusal(HTTPStatus.FORBIDDEN, "a web page from another Origin may not call this daemon")
        try:
            return await self.routes.get(request.path, self.elsewhere)(request, body)
        except HaizeaError as error:
            return refusal(HTTPStatus(error.code), str(error))
        except Exception:
            log.exception("a request failed unexpectedly")
            return refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "the daemon failed; its log has the details")

    def for_readers(self, show: Callable[[User], Awaitable[Reply]]) -> Route:
        """A document for programs, which sign in as for XML-RPC."""

        async def route(request: Request, body: bytes) -> Reply:
            if (caller := self._caller(request)) is None:
                return _SIGN_IN_FIRST
            require_method(caller, "GET")
            return await show(caller) if request.method in READING else _ONLY_GET

        return route

    def for_calls(self, answer: Callable[[User, bytes], Awaitable[bytes]]) -> Route:
        """XML-RPC in another dialect."""
        return lambda request, body: self._rpc(request, body, answer)

    async def _root(self, request: Request, body: bytes) -> Reply:
        return await (self.elsewhere if request.method in READING else self._rpc)(request, body)

    def _is_ours(self, authority: str) -> bool:
        """A page can have its own name resolve to us (DNS rebinding), but cannot do that with an address."""
        if not (match := _AUTHORITY.fullmatch(authority)):
            return False
        try:
            ipaddress.ip_address(match["v6"] or match["name"])
        except ValueError:
            return any(fnmatchcase(match["name"] or "", name.lower()) for name in self.names)
        return True

    async def _rpc(
        self, request: Request, body: bytes, answer: Callable[[User, bytes], Awaitable[bytes]] | None = None
    ) -> Reply:
        try:
            caller = self._caller(request)
        except UnavailableError as error:
            return Reply(HTTPStatus.OK, wire.fault_response(error), _XML)
        if caller is None:
            return _SIGN_IN_FIRST
        if request.method != b"POST":
            return refusal(HTTPStatus.METHOD_NOT_ALLOWED, "XML-RPC calls are POSTed here", ("Allow", "POST"))
        # A browser sends XML to another origin only after asking, and we never agree.
        if (request.header("Content-Type") or "").partition(";")[0].strip() not in (
            "text/xml",
            "application/xml",
        ):
            return refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Type must be text/xml")
        return Reply(HTTPStatus.OK, await (answer or self._answer)(caller, body), _XML)

    def _caller(self, request: Request) -> User | None:
        return self.sign_in(request.getHeader(b"Authorization"), request.peer)

    async def _health(self, request: Request, body: bytes) -> Reply:
        if request.method not in READING:
            return _ONLY_GET
        problem = self._problem()
        report = {"status": "failing" if problem else "ok"}
        with suppress(UnavailableError):
            if problem and self._caller(request):
                report["problem"] = problem
        status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
        return Reply(status, f"{json.dumps(report)}\n".encode(), "application/json")


async def _nothing(request: Request, body: bytes) -> Reply:
    return refusal(HTTPStatus.NOT_FOUND, "there is nothing at this address")
