"""The pages' addresses, and what holds for all of them: signing in, CSRF tokens, headers and errors."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import parse_qsl

from haizea_rm.daemon.http.page_refresh import PageRefresh
from haizea_rm.daemon.http.pages import booking, calendar, hosts, leases, sessions, subscriptions
from haizea_rm.daemon.http.pages.rendering import templates
from haizea_rm.daemon.http.pages.visit import PageContext, Visit
from haizea_rm.daemon.http.server import READING, Reply, Request, refusal
from haizea_rm.daemon.operations.access import require_method
from haizea_rm.daemon.operations.api import Operations
from haizea_rm.daemon.runtime.cooperative import Slicer
from haizea_rm.daemon.services.services import Services
from haizea_rm.model.errors import HaizeaError, InputError, NotFoundError
from haizea_rm.store.tables.users import User

MAX_FIELDS = 100

_HEADERS = (
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("Referrer-Policy", "same-origin"),  # with none at all, forms would come with the Origin "null"
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
)
_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}


class _Page(NamedTuple):
    pattern: str  # its groups go to the functions, after the visit
    get: Callable[..., Awaitable[Reply]] | None
    post: Callable[..., Awaitable[Reply]] | None = None
    public: bool = False


async def _changes(visit: Visit) -> Reply:
    return Reply(HTTPStatus.OK, visit.announced.encode())


_PAGES = (
    _Page("/changes", _changes),
    _Page("/", calendar.show),
    _Page("/book", booking.form, booking.send),
    _Page("/leases/([0-9]{1,18})", leases.show, leases.change),
    _Page("/queue", leases.queue),
    _Page("/hosts", hosts.listing),
    _Page(r"/hosts/([\w.-]+)", hosts.show, hosts.change),
    _Page("/feeds", subscriptions.show, subscriptions.change),
    _Page(r"/feeds/([\w-]+)/(mine|site)\.ics", subscriptions.read, public=True),
    _Page("/sign-in", sessions.form, sessions.sign_in, public=True),
    _Page("/sign-out", None, sessions.sign_out, public=True),
)


class Pages:
    def __init__(
        self,
        services: Services,
        operations: Operations,
        slicer: Slicer,
        page_refresh: PageRefresh,
        sign_in: Callable[[bytes | None, str], User | None],
    ) -> None:
        self._static: dict[bytes, Reply] = {}
        addresses = {}
        for file in files(__package__).joinpath("static").iterdir():
            if content_type := _TYPES.get(file.name.rpartition(".")[2]):
                content, path = file.read_bytes(), f"/static/{file.name}"
                addresses[file.name] = f"{path}?{hashlib.sha256(content).hexdigest()[:12]}"
                forever = ("Cache-Control", "max-age=31536000, immutable")
                self._static[path.encode()] = Reply(HTTPStatus.OK, content, content_type, (forever,))
        environment = templates(services.config.timezone, addresses)
        self._context = PageContext(services, operations, slicer, page_refresh, environment, sign_in)

    async def reply(self, request: Request, body: bytes) -> Reply:
        if request.method in READING and request.path in self._static:
            return self._static[request.path]
        visit = Visit(self._context, request, _fields(request.uri.partition(b"?")[2]), _fields(body))
        cookie = sessions.recognise(visit)
        try:
            reply = await self._answer(visit)
        except HaizeaError as error:
            heading = HTTPStatus(error.code).phrase
            reply = await visit.show("error.html", error.code, heading=heading, error=str(error))
        return reply._replace(headers=(*_HEADERS, *cookie, *reply.headers))

    async def _answer(self, visit: Visit) -> Reply:
        page, arguments = _find(visit.path)
        method = visit.request.method
        handler = page.get if method in READING else page.post if method == b"POST" else None
        if handler is None:
            allowed = ", ".join(filter(None, [page.get and "GET, HEAD", page.post and "POST"]))
            return refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"use {allowed}", ("Allow", allowed))
        if not page.public:
            if visit.user is None:
                return await sessions.turn_away(visit)
            require_method(visit.user, "GET")  # which shuts out agents
        if method == b"POST":
            sessions.require_own_form(visit)
        if visit.is_refresh and not page.public:
            async with self._context.page_refresh.refreshing():
                return await handler(visit, *arguments)
        return await handler(visit, *arguments)


def _find(path: str) -> tuple[_Page, tuple[str, ...]]:
    for page in _PAGES:
        if match := re.fullmatch(page.pattern, path.rstrip("/") or "/", re.ASCII):
            return page, match.groups()
    raise NotFoundError("there is no page at this address")


def _fields(encoded: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(encoded.decode(errors="replace"), max_num_fields=MAX_FIELDS)
    except ValueError:
        raise InputError(f"the request has more than {MAX_FIELDS} fields") from None
    return {key: value.strip() for key, value in pairs if value.strip()}
