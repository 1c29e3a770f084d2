"""Writes a notice as an e-mail, and hands it to the site's mail server."""

import json
import smtplib
from contextlib import suppress
from datetime import datetime
from email.headerregistry import Address
from email.message import EmailMessage
from functools import partial

from haizea_rm.daemon.notices.attempts import Setback, within
from haizea_rm.formats.notice_config import Email
from haizea_rm.formats.values import safe_text
from haizea_rm.store.letters import Letter

CLOSING = 421  # the server's own trouble, whichever command it answers
FIRST_PERMANENT = 500
LONGEST_REPLY = 200  # bytes of it that are logged


def send(email: Email, letter: Letter) -> Setback | None:
    implicit = email.trust and not email.starttls
    connect = partial(smtplib.SMTP_SSL, context=email.trust) if implicit else smtplib.SMTP
    # Given the host, the constructor would wait for a greeting, out of the time limit's reach.
    client = connect(timeout=email.timeout)
    client._host = email.server  # type: ignore[attr-defined]  # the name that TLS verifies
    return within(email.timeout, client, partial(_talk, client, email, letter))


def _talk(client: smtplib.SMTP, email: Email, letter: Letter) -> Setback | None:
    try:
        client.connect(email.server, email.port)
        if email.starttls:
            client.starttls(context=email.trust)
        if email.user:
            client.login(email.user, email.password)
        client.send_message(_message(email, letter), email.sender.address, [letter.recipient])
    except smtplib.SMTPAuthenticationError as error:  # its text may quote the password
        return Setback(f"the login is refused ({error.smtp_code})")
    except smtplib.SMTPRecipientsRefused as error:
        code, reply = error.recipients[letter.recipient]
        recipient = "" if code == CLOSING else letter.recipient
        return Setback(_said(code, reply), final=code >= FIRST_PERMANENT, recipient=recipient)
    except smtplib.SMTPResponseException as error:
        final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= FIRST_PERMANENT
        return Setback(_said(error.smtp_code, error.smtp_error), final)
    with suppress(OSError):  # it is delivered already
        client.quit()
    return None


def _said(code: int, reply: bytes | str) -> str:
    text = reply[:LONGEST_REPLY]
    return f"{code} {text if isinstance(text, str) else text.decode(errors='replace')}"


def _message(email: Email, letter: Letter) -> EmailMessage:
    notice = json.loads(letter.body)
    lease = notice["data"]
    message = EmailMessage()
    sender = Address(email.sender.name, addr_spec=email.sender.address)
    message["From"] = sender
    message["To"] = letter.recipient
    # The package would decode what follows =? in a header, line breaks and all.
    name = safe_text(lease["name"]).replace("=?", "= ?")
    message["Subject"] = f"{letter.subject}: {name}" if name else letter.subject
    message["Date"] = datetime.fromisoformat(notice["timestamp"])
    message["Message-ID"] = f"<{letter.notice_id}@{sender.domain}>"
    message["Auto-Submitted"] = "auto-generated"
    details = {
        "Name": lease["name"],
        "Owner": lease["owner"],
        "State": lease["state_name"],
        "Reason": lease["reason"],
        "Start": (lease["starts_at"] or "").replace("T", " "),
        "End": (lease["ends_at"] or "").replace("T", " "),
        "Nodes": str(lease["numnodes"]),
        "Hosts": ", ".join(lease["hosts"]),
    }
    lines = [f"{label + ':':8}{safe_text(value)}" for label, value in details.items() if value]
    lines = [f"{letter.subject}.", "", *lines, "", f"For more: haizea show {lease['id']}"]
    message.set_content("\n".join(lines), cte="quoted-printable")
    return message
