import logging

import pytest
import yaml
from twisted.internet.defer import Deferred

from haizea_rm.daemon.services.notices import delivery
from haizea_rm.formats.config.file import load_config
from tests.support.receivers import MailServer, WebServer


@pytest.fixture(autouse=True)
def _real_network(monkeypatch, caplog):
    """Each attempt runs to its end on a real reactor, and so takes no time on the fake clock."""
    from twisted.internet import reactor  # TLS sets its timers on this one, and importing it installs it

    sender_for, readers = delivery.sender_for, set(reactor.getReaders())

    class Sender:
        def __init__(self, destination, clock):
            self._sender = sender_for(destination, reactor)

        async def send(self, pending, now):
            attempt = Deferred.fromCoroutine(self._sender.send(pending, now))
            while not attempt.called:
                reactor.iterate(0.002)
            reactor.iterate()  # which closes the connection
            return await attempt

    monkeypatch.setattr(delivery, "sender_for", Sender)
    caplog.set_level(logging.INFO, "haizea_rm")
    yield
    assert set(reactor.getReaders()) <= readers, "a connection is left open"


@pytest.fixture
def serve(request):
    def serve(server):
        request.addfinalizer(server.close)
        return server

    return serve


@pytest.fixture
def web(serve):
    return serve(WebServer())


@pytest.fixture
def smtp(serve):
    return serve(MailServer())


@pytest.fixture
def reload(tmp_path):
    def reload(site, **notices):
        path = tmp_path / "changed.yaml"
        path.write_text(yaml.safe_dump(site.config | {"notices": notices}))
        site.services.reload(load_config(path))
        site.wait(1)

    return reload
