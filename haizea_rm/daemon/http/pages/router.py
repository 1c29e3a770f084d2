"""The pages' addresses, and what holds for all of them: signing in, CSRF tokens, headers and errors."""

import hashlib
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import parse_qsl

from twisted.web.resource import Resource
from werkzeug.exceptions import MethodNotAllowed, NotFound
from werkzeug.routing import Rule

from haizea_rm.daemon.http.endpoints import SignIn
from haizea_rm.daemon.http.page_refresh import PageRefresh
from haizea_rm.daemon.http.pages import booking, calendar, hosts, leases, sessions, subscriptions
from haizea_rm.daemon.http.pages.rendering import templates
from haizea_rm.daemon.http.pages.visit import PageContext, Visit
from haizea_rm.daemon.http.replies import Reply, refusal, set_headers
from haizea_rm.daemon.http.routing import Router
from haizea_rm.daemon.http.server import READING, Request
from haizea_rm.daemon.operations.access import authorize
from haizea_rm.daemon.operations.api import Operations
from haizea_rm.daemon.runtime.cooperative import Slicer
from haizea_rm.daemon.services.services import Services
from haizea_rm.model.errors import HaizeaError, InputError, NotFoundError

MAX_FIELDS = 100

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # with none at all, forms would come with the Origin "null"
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}


class Page(NamedTuple):
    method: str
    address: str  # a Werkzeug rule; its parts go to the handler by name, after the visit
    handler: Callable[..., Awaitable[Resource]]
    public: bool = False


async def _changes(visit: Visit) -> Reply:
    return Reply(HTTPStatus.OK, visit.announced.encode())


PAGES = [
    Page("GET", "/", calendar.show),
    Page("GET", "/changes", _changes),
    Page("GET", "/book", booking.form),
    Page("POST", "/book", booking.send),
    Page("GET", "/leases/<id:lease_id>", leases.show),
    Page("POST", "/leases/<id:lease_id>", leases.change),
    Page("GET", "/queue", leases.queue),
    Page("GET", "/hosts", hosts.listing),
    Page("GET", "/hosts/<name:name>", hosts.show),
    Page("POST", "/hosts/<name:name>", hosts.change),
    Page("GET", "/feeds", subscriptions.show),
    Page("POST", "/feeds", subscriptions.change),
    Page("GET", "/feeds/<name:secret>/<any(mine, site):which>.ics", subscriptions.read, public=True),
    Page("GET", "/sign-in", sessions.form, public=True),
    Page("POST", "/sign-in", sessions.sign_in, public=True),
    Page("POST", "/sign-out", sessions.sign_out, public=True),
]


class Pages:
    def __init__(
        self,
        services: Services,
        operations: Operations,
        slicer: Slicer,
        page_refresh: PageRefresh,
        sign_in: SignIn,
    ) -> None:
        self._router = Router[Page](
            Rule(page.address, methods=[page.method], endpoint=page) for page in PAGES
        )
        self._static: dict[bytes, Reply] = {}
        addresses = {}
        for file in files(__package__).joinpath("static").iterdir():
            if content_type := _TYPES.get(file.name.rpartition(".")[2]):
                content, path = file.read_bytes(), f"/static/{file.name}"
                addresses[file.name] = f"{path}?{hashlib.sha256(content).hexdigest()[:12]}"
                forever = {"Cache-Control": "max-age=31536000, immutable"}
                self._static[path.encode()] = Reply(HTTPStatus.OK, content, content_type, forever)
        environment = templates(services.config.timezone, addresses)
        self._context = PageContext(services, operations, slicer, page_refresh, environment, sign_in)

    async def respond(self, request: Request) -> Resource:
        if request.method in READING and request.path in self._static:
            return self._static[request.path]
        visit = Visit(self._context, request, _fields(request.uri.partition(b"?")[2]), _fields(request.body))
        sessions.recognise(visit)
        set_headers(request, _HEADERS)
        try:
            return await self._answer(visit)
        except HaizeaError as error:
            heading = HTTPStatus(error.code).phrase
            return await visit.show("error.html", error.code, heading=heading, error=str(error))

    async def _answer(self, visit: Visit) -> Resource:
        request = visit.request
        try:
            page, parts = self._router.match(request.path.rstrip(b"/") or b"/", request.method)
        except NotFound:
            raise NotFoundError("there is no page at this address") from None
        except MethodNotAllowed as error:
            allowed = ", ".join(sorted(error.valid_methods or ()))
            return refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"use {allowed}", {"Allow": allowed})
        if not page.public:
            if visit.user is None:
                return await sessions.turn_away(visit)
            authorize(visit.user, "view_pages")
        if request.method not in READING:
            sessions.require_own_form(visit)
        if visit.is_refresh and not page.public:
            async with self._context.page_refresh.refreshing():
                return await page.handler(visit, **parts)
        return await page.handler(visit, **parts)


def _fields(encoded: bytes) -> dict[str, str]:
    """Twisted's own parser has no limit on fields, and would split a rule of recurrence at each `;`."""
    try:
        pairs = parse_qsl(encoded.decode(errors="replace"), max_num_fields=MAX_FIELDS)
    except ValueError:
        raise InputError(f"the request has more than {MAX_FIELDS} fields") from None
    return {key: value.strip() for key, value in pairs if value.strip()}
