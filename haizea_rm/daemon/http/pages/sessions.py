"""Signing in and out.

A browser's one cookie is the root of its CSRF token and, once signed in, its session's secret.
"""

import base64
import hmac
import re
from http import HTTPStatus
from urllib.parse import urlencode

from haizea_rm.daemon.http.pages.visit import Visit, redirect
from haizea_rm.daemon.http.server import CHALLENGE, Reply
from haizea_rm.daemon.operations.access import ANYONE, require_method
from haizea_rm.model.errors import ForbiddenError
from haizea_rm.store.tables.sessions import Purpose, new_secret

LIFETIME = 14 * 86400  # seconds

_OWN_PATH = re.compile(r"/(?!/)[\w/?&=%.+~:,-]*", re.ASCII)


def recognise(visit: Visit) -> list[tuple[str, str]]:
    """Finds out who is visiting. Returns the headers that give a new browser its cookie."""
    given = _secret(visit)
    secret = given or new_secret()
    visit.csrf_token = hmac.new(visit.store.site_id.encode(), secret.encode(), "sha256").hexdigest()
    if visit.config.auth == "none":
        visit.user = ANYONE
    elif given and (user := visit.store.sessions.holder(Purpose.SESSION, given, visit.now)):
        visit.user, visit.has_session = user, True
    else:
        visit.user = visit.context.sign_in(visit.request.getHeader(b"Authorization"), visit.request.peer)
    return [] if given else [_cookie(visit, secret)]


def require_own_form(visit: Visit) -> None:
    if not hmac.compare_digest(visit.form.pop("csrf", "").encode(), visit.csrf_token.encode()):
        raise ForbiddenError(
            "this form is out of date, or from another site, so nothing was changed: "
            "allow cookies, reload the page and send it again"
        )


async def turn_away(visit: Visit) -> Reply:
    """A program is asked for HTTP Basic. A browser is not: it would show a box of its own."""
    if "text/html" in (visit.request.header("Accept") or "") or visit.request.header("Sec-Fetch-Mode"):
        return redirect(f"/sign-in?{urlencode({'next': visit.link()})}")
    return (await visit.show("sign_in.html", HTTPStatus.UNAUTHORIZED))._replace(headers=(CHALLENGE,))


async def form(visit: Visit) -> Reply:
    return redirect(_destination(visit)) if visit.user else await visit.show("sign_in.html")


async def sign_in(visit: Visit) -> Reply:
    if visit.config.auth == "none":
        return redirect("/")
    credentials = f"{visit.form.get('name', '')}:{visit.form.get('token', '')}".encode()
    user = visit.context.sign_in(b"Basic " + base64.b64encode(credentials), visit.request.peer)
    if user is None:
        return await visit.show(
            "sign_in.html", HTTPStatus.FORBIDDEN, error="that name and token do not match"
        )
    require_method(user, "GET")
    secret = visit.store.sessions.issue(Purpose.SESSION, user.name, visit.now, visit.now + LIFETIME)
    return redirect(_destination(visit), _cookie(visit, secret, f"Max-Age={LIFETIME}"))


async def sign_out(visit: Visit) -> Reply:
    visit.store.sessions.surrender(_secret(visit))
    return redirect("/sign-in", _cookie(visit, "", "Max-Age=0"))


def _destination(visit: Visit) -> str:
    wanted = visit.query.get("next", "")
    return wanted if _OWN_PATH.fullmatch(wanted) else "/"


def _secret(visit: Visit) -> str:
    return visit.request.received_cookies.get(_cookie_name(visit).encode(), b"").decode("latin-1")


def _cookie_name(visit: Visit) -> str:
    """Browsers share cookies between a machine's ports, so each site has its own name."""
    return f"{'__Host-' if visit.config.tls else ''}haizea-{visit.store.site_id[:8]}"


def _cookie(visit: Visit, secret: str, *more: str) -> tuple[str, str]:
    flags = ["Path=/", "HttpOnly", "SameSite=Lax", *(["Secure"] if visit.config.tls else []), *more]
    return "Set-Cookie", "; ".join([f"{_cookie_name(visit)}={secret}", *flags])
