"""What the daemon does with HTTP requests that are not a well-behaved client's."""

import json
import xmlrpc.client
from contextlib import closing
from http.client import HTTPConnection

import pytest

from haizea_rm.daemon.http.server import MAX_BODY
from tests.support.daemon import Daemon
from tests.support.faults import fault

BOOKING = xmlrpc.client.dumps(({"start": "now", "duration": 60},), "create_lease")
PING = xmlrpc.client.dumps((), "test_func")
XML = {"Content-Type": "text/xml"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("daemon"))
    yield daemon
    daemon.kill()


@pytest.fixture
def http(daemon):
    with closing(HTTPConnection(daemon.config["listen"], timeout=10)) as connection:
        yield connection
    assert daemon.rpc.get_leases({"finished": True}) == []
    assert "Traceback" not in daemon.log


def ask(http, *request):
    http.request(*request)
    response = http.getresponse()
    return response.status, response.read()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (XML | {"Host": "rebound.example:42493"}, 403),
        (XML | {"Host": "localhost.rebound.example"}, 403),
        (XML | {"Host": "127.0.0.1.rebound.example", "Origin": "http://127.0.0.1.rebound.example"}, 403),
        (XML | {"Origin": "https://page.example"}, 403),
        (XML | {"Origin": "http://127.0.0.1:1"}, 403),
        (XML | {"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "text/plain; text/xml"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "multipart/form-data"}, 415),
        ({}, 415),
    ],
)
def test_a_web_page_cannot_book(http, headers, status):
    assert ask(http, "POST", "/", BOOKING, headers)[0] == status


def test_ordinary_clients_are_answered_on_one_connection(http, daemon):
    http.connect()
    first = http.sock
    for path, headers in [
        ("/", XML | {"Host": "LocalHost:42493"}),
        ("/RPC2", XML | {"Host": "[::1]:42493"}),
        ("/RPC2", {"Content-Type": "Application/XML; charset=utf-8", "Origin": daemon.url}),
    ]:
        assert xmlrpc.client.loads(ask(http, "POST", path, PING, headers)[1])[0] == (0,)
    assert http.sock is first


def test_health_and_other_addresses(http):
    status, body = ask(http, "GET", "/health")
    assert (status, json.loads(body)) == (200, {"status": "ok"})
    others = [("HEAD", "/health"), ("POST", "/health"), ("OPTIONS", "/RPC2"), ("GET", "/nothing")]
    assert [ask(http, *request)[0] for request in others] == [200, 405, 405, 404]


def test_malformed_xml_is_a_fault(http):
    with fault(400, "not valid XML-RPC"):
        xmlrpc.client.loads(ask(http, "POST", "/", BOOKING[:-20], XML)[1])


@pytest.mark.parametrize("body", [b" " * 20 * MAX_BODY, [b" " * MAX_BODY] * 20], ids=["whole", "chunked"])
def test_a_large_body_is_a_fault(http, body):
    with fault(400, "too large"):
        xmlrpc.client.loads(ask(http, "POST", "/", body, XML)[1])


def test_a_large_body_is_refused_before_it_is_sent(http):
    headers = XML | {"Content-Length": str(2**40), "Expect": "100-continue"}
    with fault(400, "too large"):
        xmlrpc.client.loads(ask(http, "POST", "/", b"", headers)[1])


def test_a_client_may_leave_before_its_answer(http, daemon):
    calls = [{"methodName": "test_func"}] * 1000
    http.request("POST", "/", xmlrpc.client.dumps((calls,), "system.multicall"), XML)
    http.close()
    assert daemon.rpc.system.multicall(calls) == [[0]] * 1000
