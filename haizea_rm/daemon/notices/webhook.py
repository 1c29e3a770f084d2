"""Posts a notice, signed as Standard Webhooks 1.0 says."""

import base64
import hmac
import re
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from haizea_rm import __version__
from haizea_rm.daemon.notices.attempts import Setback, within
from haizea_rm.formats.notice_config import Webhook
from haizea_rm.store.letters import Letter


def post(hook: Webhook, letter: Letter, now: int) -> Setback | None:
    connect = partial(HTTPSConnection, context=hook.trust) if hook.trust else HTTPConnection
    client = connect(hook.url.netloc, timeout=hook.timeout)
    return within(hook.timeout, client, partial(_talk, client, hook, letter, now))


def _talk(client: HTTPConnection, hook: Webhook, letter: Letter, now: int) -> Setback | None:
    signature = hmac.digest(hook.key, f"{letter.notice_id}.{now}.{letter.body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"haizea/{__version__}",
        "webhook-id": letter.notice_id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    target = (hook.url.path or "/") + (hook.url.query and f"?{hook.url.query}")
    try:
        client.request("POST", target, letter.body.encode(), headers)
        # http.client bounds the headers and follows no redirect. The body is never read.
        with client.getresponse() as response:
            status, wait = response.status, response.getheader("Retry-After", "")
    except HTTPException as error:  # its text may quote the URL
        raise ConnectionError(f"no valid HTTP answer ({type(error).__name__})") from None
    if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        return None
    # Even a 400 may pass: receivers answer it to a signature by a secret that is being changed.
    return Setback(f"HTTP status {status}", final=status == HTTPStatus.GONE, wait=_seconds(wait, now))


def _seconds(retry_after: str, now: int) -> int:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]{1,9}", retry_after):
        return int(retry_after)
    try:
        return max(int(parsedate_to_datetime(retry_after).timestamp()) - now, 0)
    except (ValueError, OverflowError):
        return 0
