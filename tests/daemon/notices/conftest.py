import logging
import threading

import pytest
import yaml

from haizea_rm.formats.config import load_config
from tests.support.receivers import MailServer, WebServer
from tests.support.site import ThreadedClock


@pytest.fixture(autouse=True)
def _threads(monkeypatch, caplog):
    """On the fake clock an attempt takes no time: the clock moves on only when it has ended."""
    advance = ThreadedClock.advance

    def advance_and_wait(clock, seconds):
        advance(clock, seconds)
        for thread in threading.enumerate():
            if thread.name == "notice" and thread not in earlier:
                thread.join()
        while not clock.handed_over.empty():
            clock.handed_over.get()()
            clock.advance(0)

    earlier = threading.enumerate()
    monkeypatch.setattr(ThreadedClock, "advance", advance_and_wait)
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
