import logging
import threading
from queue import SimpleQueue

import pytest
import yaml
from twisted.internet.task import Clock

from haizea_rm.formats.config import load_config
from tests.support.receivers import MailServer, WebServer


@pytest.fixture(autouse=True)
def _threads(monkeypatch, caplog):
    """On the fake clock an attempt takes no time: the clock moves on only when it has ended."""
    results, advance = SimpleQueue(), Clock.advance

    def advance_and_wait(clock, seconds):
        advance(clock, seconds)
        for thread in threading.enumerate():
            if thread.name == "notice" and thread not in earlier:
                thread.join()
        while not results.empty():
            function, *arguments = results.get()
            function(*arguments)
            clock.advance(0)

    earlier = threading.enumerate()
    monkeypatch.setattr(Clock, "callFromThread", lambda _, *call: results.put(call), raising=False)
    monkeypatch.setattr(Clock, "advance", advance_and_wait)
    caplog.set_level(logging.INFO, "haizea_rm")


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
        site.pool.reload(load_config(path))
        site.wait(1)

    return reload
