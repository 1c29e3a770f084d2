from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport

from haizea_rm.daemon.web import IDLE_TIMEOUT, Site


def test_an_idle_connection_is_closed():
    clock, transport = Clock(), StringTransport()
    channel = Site(None, lambda: "", [], clock).buildProtocol(None)
    channel.makeConnection(transport)
    channel.dataReceived(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
    clock.advance(IDLE_TIMEOUT - 1)
    assert transport.value().startswith(b"HTTP/1.1 200 OK")
    assert not transport.disconnecting
    clock.advance(1)
    assert transport.disconnecting
