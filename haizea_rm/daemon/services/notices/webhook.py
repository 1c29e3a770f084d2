"""Posts a notice, signed as Standard Webhooks 1.0 says."""
# mypy: allow-untyped-calls

import base64
import hmac
import re
from collections.abc import Iterator, Sequence
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from io import BytesIO
from typing import Any

from twisted.internet.endpoints import wrapClientTLS
from twisted.internet.task import Cooperator
from twisted.web.client import Agent, FileBodyProducer, RequestTransmissionFailed, ResponseFailed
from twisted.web.http_headers import Headers

from haizea_rm import __version__
from haizea_rm.daemon.services.notices.attempts import Server, Setback, network_trouble
from haizea_rm.formats.config.notices import Webhook
from haizea_rm.store.tables.pending_notices import PendingNotice


class WebhookSender:
    def __init__(self, hook: Webhook, reactor: Any) -> None:
        self._hook = hook
        port = hook.url.port or (443 if hook.trust else 80)
        self._server = Server(reactor, hook.url.hostname or "", port, hook.timeout, hook.trust)
        # It follows no redirect, uses no proxy, and reads no body unless it is asked to.
        self._agent = Agent.usingEndpointFactory(reactor, self)
        self._cooperator = Cooperator(scheduler=partial(reactor.callLater, 0))

    async def send(self, pending: PendingNotice, now: int) -> Setback | None:
        return await self._server.attempt(self._talk(pending, now))

    def endpointForURI(self, uri: object) -> Any:  # noqa: N802
        endpoint: Any = self._server
        return wrapClientTLS(self._server.tls, endpoint) if self._hook.trust else endpoint

    async def _talk(self, pending: PendingNotice, now: int) -> Setback | None:
        url, headers = self._hook.url.geturl().encode(), _headers(self._hook, pending, now)
        body = FileBodyProducer(BytesIO(pending.body.encode()), self._cooperator)
        try:
            response = await self._agent.request(b"POST", url, headers, body)
        except (RequestTransmissionFailed, ResponseFailed) as error:
            # The parser's own message may quote the answer, and that the URL.
            raise ConnectionError(network_trouble(error.reasons[0].value) or "no valid HTTP answer") from None
        status = response.code
        if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            return None
        wait = _seconds(response.headers.getRawHeaders(b"Retry-After", [b""])[0].decode("latin-1"), now)
        # Even a 400 may pass: receivers answer it to a signature by a secret that is being changed.
        return Setback(f"HTTP status {status}", final=status == HTTPStatus.GONE, wait=wait)


class _SpelledAsSpecified(Headers):
    """Twisted would send Webhook-Id, which a receiver that looks into a plain dictionary would miss."""

    def getAllRawHeaders(self) -> Iterator[tuple[bytes, Sequence[bytes]]]:  # noqa: N802
        for name, values in super().getAllRawHeaders():
            yield name.lower() if name.startswith(b"Webhook-") else name, values


def _headers(hook: Webhook, pending: PendingNotice, now: int) -> Headers:
    signature = hmac.digest(hook.key, f"{pending.notice_id}.{now}.{pending.body}".encode(), "sha256")
    return _SpelledAsSpecified(
        {
            "Content-Type": ["application/json"],
            "User-Agent": [f"haizea/{__version__}"],
            "webhook-id": [pending.notice_id],
            "webhook-timestamp": [str(now)],
            "webhook-signature": [f"v1,{base64.b64encode(signature).decode()}"],
        }
    )


def _seconds(retry_after: str, now: int) -> int:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]{1,9}", retry_after):
        return int(retry_after)
    try:
        return max(int(parsedate_to_datetime(retry_after).timestamp()) - now, 0)
    except (ValueError, OverflowError):
        return 0
