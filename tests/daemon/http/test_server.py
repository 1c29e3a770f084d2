import pytest
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport

from haizea_rm.daemon.http.server import IDLE_TIMEOUT, MAX_CONNECTIONS, HttpServer
from haizea_rm.daemon.operations.access import ANYONE

HEALTH = b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"


def connect(server):
    channel = server.buildProtocol(None)
    channel.makeConnection(StringTransport())
    return channel


def test_an_idle_connection_is_closed():
    clock = Clock()
    channel = connect(HttpServer(None, None, lambda: "", clock))
    channel.dataReceived(HEALTH)
    clock.advance(IDLE_TIMEOUT - 1)
    assert channel.transport.value().startswith(b"HTTP/1.1 200 OK")
    assert not channel.transport.disconnecting
    clock.advance(1)
    assert channel.transport.disconnecting


def test_one_connection_too_many_closes_the_stalest():
    server = HttpServer(None, None, lambda: "", Clock())
    channels = [connect(server) for _ in range(MAX_CONNECTIONS)]
    channels[0].dataReceived(HEALTH)
    channels.pop().connectionLost(None)
    channels += [connect(server), connect(server)]
    assert [channel for channel in channels if channel.transport.disconnecting] == [channels[1]]


@pytest.mark.parametrize("caller", [None, ANYONE])
def test_health_tells_a_stranger_no_cause(caller):
    channel = connect(HttpServer(None, lambda *_: caller, lambda: "the disk is full", Clock()))
    channel.dataReceived(HEALTH)
    assert channel.transport.value().startswith(b"HTTP/1.1 503")
    assert (b"disk" in channel.transport.value()) == bool(caller)
