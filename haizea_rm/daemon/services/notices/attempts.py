"""What webhooks and e-mail share: one connection for each attempt, verified TLS, and a time limit."""
# mypy: allow-untyped-calls

import os
import socket
from collections.abc import Callable, Coroutine
from functools import cached_property
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from OpenSSL import SSL
from service_identity import CertificateError, VerificationError
from twisted.internet.defer import Deferred, execute
from twisted.internet.endpoints import TCP4ClientEndpoint, TCP6ClientEndpoint, connectProtocol
from twisted.internet.error import ConnectError, ConnectionClosed
from twisted.internet.ssl import Certificate, optionsForClientTLS, trustRootFromCertificates
from twisted.protocols.policies import ProtocolWrapper, WrappingFactory
from twisted.python.failure import Failure

from haizea_rm.formats.config.notices import Trust
from haizea_rm.formats.files.textfile import MB

MOST_RECEIVED = MB  # Twisted limits the length of a reply's lines, but not their number

T = TypeVar("T")


class Setback(NamedTuple):
    """Why a notice was not delivered."""

    cause: str  # for the log, so never a secret
    final: bool = False  # trying again would be no use
    recipient: str = ""  # if others can be served meanwhile
    wait: int = 0  # seconds, if the server asks for some


class Server:
    """A destination's server. It serves as the endpoint of one attempt at a time."""

    def __init__(self, reactor: Any, host: str, port: int, timeout: int, trust: Trust | None) -> None:
        self.reactor = reactor
        self._host, self._port, self._timeout, self._trust = host, port, timeout, trust
        self._connection: Any = None

    @cached_property
    def tls(self) -> Any:
        """Kept, because reading the system's authorities is slow."""
        assert self._trust
        authorities = [Certificate.loadPEM(each.encode()) for each in self._trust.authorities]
        root = trustRootFromCertificates(authorities) if authorities else None
        try:
            return optionsForClientTLS(self._host, root)
        except UnicodeError:
            raise ConnectionError("no certificate can be verified for a host with such a name") from None

    async def attempt(self, talk: Coroutine[Any, Any, Setback | None]) -> Setback | None:
        """Runs `talk`, which connects, within the time limit, and closes the connection."""
        try:
            return await Deferred.fromCoroutine(talk).addTimeout(self._timeout, self.reactor, _late)
        except Exception as error:
            if cause := network_trouble(error):
                return Setback(cause)
            raise
        finally:
            if connection := self._connection:
                self._connection = None
                connection.transport.abortConnection()

    def connect(self, factory: Any) -> Deferred[Any]:
        return Deferred.fromCoroutine(self._connect(factory))

    async def _connect(self, factory: Any) -> Any:
        # Not HostnameEndpoint: its look-ups share the reactor's few threads, and a stop waits for those.
        found = await in_thread(
            self.reactor, lambda: socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
        )
        protocol = factory.buildProtocol(None)
        limited = _Limited(WrappingFactory(factory), protocol)
        for number, (family, *_, address) in enumerate(found, 1):
            kind = TCP6ClientEndpoint if family == socket.AF_INET6 else TCP4ClientEndpoint
            # An address that is silent leaves time for the others.
            patience = self._timeout / len(found) if number < len(found) else self._timeout
            try:
                self._connection = await connectProtocol(
                    kind(self.reactor, str(address[0]), self._port, patience), limited
                )
                break
            except ConnectError:
                if number == len(found):
                    raise
        return protocol


class _Limited(ProtocolWrapper):
    _received = 0

    def dataReceived(self, data: bytes) -> None:  # noqa: N802
        self._received += len(data)
        if self._received > MOST_RECEIVED:
            self.abortConnection()
        else:
            super().dataReceived(data)


def in_thread(reactor: Any, work: Callable[[], T]) -> Deferred[T]:
    """In a thread of its own, which neither a stop nor a cancellation waits for."""
    result: Deferred[T] = Deferred()

    def run() -> None:
        reactor.callFromThread(execute(work).chainDeferred, result)

    Thread(target=run, name="notice", daemon=True).start()
    return result


def network_trouble(error: BaseException | None) -> str:
    """In words that quote nothing that was sent. Empty for any other error."""
    match error:
        case VerificationError() | CertificateError():
            return "certificate verify failed: host name mismatch"
        case SSL.Error(args=[list(reasons)]) if reasons:
            return f"TLS: {reasons[0][-1]}"
        case ConnectError(osError=int(number)):
            return os.strerror(number)
        case ConnectError():
            return str(error)
        case ConnectionClosed() | SSL.Error():
            return "the connection ended before the answer did"
        case OSError():
            return error.strerror or str(error)
    return ""


def _late(result: Setback | Failure | None, seconds: float) -> Setback | None:
    return Setback(f"no answer within {seconds} s") if isinstance(result, Failure) else result
