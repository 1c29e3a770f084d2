import socket
import threading

import pytest
from twisted.internet.defer import Deferred

from haizea_rm.daemon.services.notices import delivery
from haizea_rm.formats.config.notices import NoticesSection, notices
from haizea_rm.formats.schema import validate
from haizea_rm.store.tables.pending_notices import PendingNotice
from tests.support.receivers import SECRET, SlowServer, WebServer, free_port

PENDING_NOTICE = PendingNotice("webhook default", "", "msg_1", 0, "Lease 1 has started", "{}")


@pytest.fixture
def send(tmp_path):
    def send(url, **keys):
        section = validate(NoticesSection, {"webhooks": {"url": url, "secret": SECRET, **keys}})
        sender = delivery.sender_for(*notices(section, tmp_path).destinations, None)
        return Deferred.fromCoroutine(sender.send(PENDING_NOTICE, 0)).result

    return send


@pytest.mark.parametrize(
    ("status", "final"), [(410, True), *((status, False) for status in (307, 400, 401, 413, 415, 422, 503))]
)
def test_only_gone_is_final_and_no_redirect_is_followed(web, send, status, final):
    web.statuses, web.headers = [status], {"Location": web.url}
    assert send(web.url)[:2] == (f"HTTP status {status}", final)
    assert [post.path for post in web.posts] == ["/hook?token=hush"]


def test_a_notice_outlasts_the_400s_of_a_receiver_whose_secret_is_being_changed(make_site, web):
    web.statuses = [400] * 3
    site = make_site(notices={"webhooks": [web.config()]})
    site.rpc.cancel_lease(site.book("now"))
    site.wait(60)
    assert web.heard == [(1, "started")] * 4 + [(1, "cancelled")]
    assert len({post.headers["webhook-id"] for post in web.posts[:4]}) == 1


@pytest.mark.parametrize(
    ("date", "wait"),
    [("Thu, 01 Jan 1970 00:02:00 GMT", 120), ("Thu, 01 Jan 99999999999 00:02:00 GMT", 0)],
)
def test_retry_after_may_be_a_date(web, send, date, wait):
    web.statuses, web.headers = [503], {"Retry-After": date}
    assert send(web.url).wait == wait


def test_a_final_refusal_lets_the_next_notice_go(make_site, web, caplog):
    web.statuses = [410]
    site = make_site(notices={"webhooks": [web.config()]})
    site.rpc.cancel_lease(site.book("now"))
    assert web.heard == [(1, "started"), (1, "cancelled")]
    assert 'gave up on "Lease 1 has started": HTTP status 410' in caplog.text


@pytest.mark.parametrize(("asked", "wait"), [("120", 120), ("99999", 600), ("soon", 5)])
def test_retry_after_is_heeded_within_reason(make_site, web, asked, wait):
    web.statuses, web.headers = [429], {"Retry-After": asked}
    site = make_site(notices={"webhooks": [web.config()]})
    site.book("now")
    site.wait(700)
    first, second = (int(post.headers["webhook-timestamp"]) for post in web.posts)
    assert second - first == wait


def test_a_closed_port_is_tried_again(send):
    assert send(f"http://127.0.0.1:{free_port()}")[:2] == ("Connection refused", False)


def test_the_time_limit_is_for_the_whole_answer(send, serve):
    slow = serve(SlowServer(b"HTTP/1.1 "))
    assert send(f"http://127.0.0.1:{slow.port}", timeout=1)[:2] == ("no answer within 1 s", False)


def test_an_endless_body_is_not_read(send, serve):
    endless = serve(SlowServer(b"HTTP/1.1 200 OK\r\n\r\n"))
    assert send(f"http://127.0.0.1:{endless.port}") is None


@pytest.mark.parametrize(("count", "length"), [(1, 70_000), (200, 10_000)])
def test_headers_are_bounded(web, send, count, length):
    web.headers = {f"Padding-{n}": "x" * length for n in range(count)}
    assert send(web.url).cause == "the connection ended before the answer did"


def test_an_answer_that_is_not_http_is_not_quoted(send, serve):
    echo = serve(SlowServer(b"POST /hook?token=hush HTTP/1.1\r\n"))
    assert send(f"http://127.0.0.1:{echo.port}").cause == "no valid HTTP answer"


def test_each_of_a_host_s_addresses_is_tried(web, send, monkeypatch):
    found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (f"127.0.0.{n}", 0)) for n in (2, 1)]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.2", web.server_port))
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        assert send(f"http://hooks.test:{web.server_port}") is None
    assert [(post.path, post.headers["Host"]) for post in web.posts] == [
        ("/", f"hooks.test:{web.server_port}")
    ]


def test_the_time_limit_covers_the_look_up(send, monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answered.wait())
    assert send("http://hooks.test", timeout=1).cause == "no answer within 1 s"
    answered.set()


def test_an_unknown_host_is_tried_again(send, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert send("http://hooks.test")[:2] == ("Name or service not known", False)


def test_tls_is_verified(send, serve, authority):
    good, misnamed = serve(WebServer(authority.issue())), serve(WebServer(authority.issue("other.test")))
    assert "certificate verify failed" in send(good.url).cause
    assert "mismatch" in send(misnamed.url, ca_file="ca.pem").cause
    assert good.posts == misnamed.posts == []
    assert (send(good.url, ca_file="ca.pem"), len(good.posts)) == (None, 1)
