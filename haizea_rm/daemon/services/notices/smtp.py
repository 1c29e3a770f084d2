"""One message's conversation with a mail server."""
# mypy: allow-untyped-calls
# ruff: noqa: N802

from io import BytesIO
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import connectionDone
from twisted.mail import smtp
from twisted.python.failure import Failure

from haizea_rm.daemon.services.notices.attempts import Setback
from haizea_rm.formats.config.notices import Email

CLOSING = 421  # the server's own trouble, whichever command it answers
FIRST_PERMANENT = 500
LONGEST_REPLY = 200  # bytes of it that are logged


class Submission(smtp.ESMTPClient):
    """`ended` fires with a setback, or with None once the message is accepted."""

    debug = False  # or it would keep the password in its transcript

    def __init__(self, email: Email, recipient: str, message: bytes, starttls: Any) -> None:
        super().__init__(email.password.encode(), starttls, smtp.DNSNAME)
        self.requireTransportSecurity = email.starttls
        self.requireAuthentication = bool(email.user)
        # Only the first that the server offers is tried. CRAM-MD5 is often offered where it cannot work.
        for method in smtp.PLAINAuthenticator, smtp.LOGINAuthenticator, smtp.CramMD5ClientAuthenticator:
            self.registerAuthenticator(method(email.user.encode()))
        self._sender, self._recipient, self._message = email.sender.address, recipient, message
        self._outcome: list[Setback | None] = []
        self.ended: Deferred[Setback | None] = Deferred(lambda _: self._report())

    def connectionMade(self) -> None:
        if b"." not in self.identity:  # RFC 5321 asks for a full name, or else an address
            transport: Any = self.transport
            address = transport.getHost().host
            self.identity = (f"[IPv6:{address}]" if ":" in address else f"[{address}]").encode()
        super().connectionMade()

    def tryTLS(self, code: int, resp: bytes, items: dict[bytes, bytes | None]) -> None:
        """Twisted knows the extensions only in capitals, but a server may use either case."""
        super().tryTLS(code, resp, {name.upper(): value for name, value in items.items()})

    def esmtpState_starttls(self, code: int, resp: bytes) -> None:
        self.clearLineBuffer()  # what came in the clear must not pass for an answer under TLS
        super().esmtpState_starttls(code, resp)

    def getMailFrom(self) -> str | None:
        return None if self._outcome else self._sender

    def getMailTo(self) -> list[str]:
        return [self._recipient]

    def getMailData(self) -> BytesIO:
        return BytesIO(self._message)

    def sentMail(
        self, code: int, resp: bytes, accepted: int, answers: list[tuple[str, int, bytes]], log: object
    ) -> None:
        if not answers:  # the sender is refused
            self._outcome.append(Setback(_said(code, resp)))
        elif not accepted:
            [(recipient, code, resp)] = answers
            held = "" if code == CLOSING else recipient
            self._outcome.append(Setback(_said(code, resp), code >= FIRST_PERMANENT, held))
        elif code in smtp.SUCCESS:
            self._outcome.append(None)
        else:
            self._outcome.append(Setback(_said(code, resp), code >= FIRST_PERMANENT))

    def sendError(self, exc: Any) -> None:
        self._outcome.append(Setback(_explain(exc)))
        self._report()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        super().connectionLost(reason)
        self._report()
        if not self.ended.called:
            self.ended.errback(reason)

    def _report(self) -> None:
        """The first outcome stands, however the parting goes."""
        if self._outcome and not self.ended.called:
            self.ended.callback(self._outcome[0])


def _explain(error: Any) -> str:
    match error:
        case smtp.TLSRequiredError():
            return "STARTTLS extension not supported by the server"
        case smtp.AUTHRequiredError():
            return "the server offers no login by PLAIN, LOGIN or CRAM-MD5"
        case smtp.AUTHDeclinedError() | smtp.AuthenticationError():  # its text may quote the password
            return f"the login is refused ({error.code})"
        case smtp.SMTPClientError() if error.code > 0:
            return _said(error.code, error.resp)
    return "no valid SMTP answer"


def _said(code: int, reply: bytes) -> str:
    return f"{code} {reply[:LONGEST_REPLY].decode(errors='replace')}"
