import socket
import threading
import xmlrpc.client
from datetime import UTC, datetime, timedelta

import pytest

from haizea_rm.client import calls
from haizea_rm.client.errors import UnreachableError
from haizea_rm.client.rpc import Client
from haizea_rm.model.errors import ConflictError, InputError, NotFoundError

LATER = {"start": "+1h", "duration": "1h"}


@pytest.fixture
def listener():
    """A port that takes connections, and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def client_of(listener, **options):
    return Client(f"127.0.0.1:{listener.getsockname()[1]}", **options)


def answer_once(listener, answer):
    def serve():
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as request:
            while request.readline() not in (b"</methodCall>\n", b""):
                pass
            connection.sendall(answer)

    threading.Thread(target=serve, daemon=True).start()


def page(body):
    return b"HTTP/1.0 200 OK\r\n\r\n" + body.encode()


def result(value):
    return page(xmlrpc.client.dumps(value, methodresponse=True))


def test_answers_are_plain_values_and_faults_are_the_models_errors(start_daemon):
    client = Client(start_daemon().url)
    lease = client.get_lease(client.create_lease(**LATER, name="Iñaki <&>"))
    assert (lease["id"], lease["name"], type(lease["submit_time"])) == (1, "Iñaki <&>", datetime)
    with pytest.raises(InputError, match="duration"):
        client.create_lease(start="now", duration="soon")
    with pytest.raises(NotFoundError, match="lease 2"):
        client.cancel_lease(2)
    with pytest.raises(ConflictError):
        client.create_lease(**LATER, numnodes=1000)


def test_times_keep_their_offset_and_durations_may_be_timedeltas(start_daemon):
    client = Client(start_daemon({"timezone": "Europe/Madrid"}).url)
    noon = datetime(2090, 3, 1, 12, 0, 0, 500)
    for start, expected in (noon, "12:00:00+01:00"), (noon.replace(tzinfo=UTC), "13:00:00+01:00"):
        lease = client.get_lease(client.create_lease(start=start, duration=timedelta(days=30000), tags=set()))
        assert (lease["starts_at"], lease["duration_req"]) == (f"2090-03-01T{expected}", 30000 * 86400)
    assert client.update_lease(1, duration=timedelta(hours=1))["ends_at"] == "2090-03-01T13:00:00+01:00"


def test_the_client_has_every_method_of_the_daemon(start_daemon):
    methods = {name for name in start_daemon().rpc.system.listMethods() if not name.startswith("system.")}
    assert methods <= set(dir(Client))


def test_a_listing_takes_as_many_pages_as_it_needs(start_daemon, monkeypatch):
    monkeypatch.setattr(calls, "PAGE_SIZE", 2)
    client = Client(start_daemon().url)
    for _ in range(6):
        client.create_lease(**LATER)
    client.cancel_lease(3)
    assert [lease["id"] for lease in client.get_leases()] == [1, 2, 4, 5, 6]
    assert [lease["id"] for lease in client.get_leases(finished=True)] == [1, 2, 3, 4, 5, 6]
    assert list(client.get_leases(state="cancelled", keys=["type"])) == [{"id": 3, "type": "AR"}]


@pytest.mark.parametrize(
    ("field", "cause"),
    [({"name": "a\x1b[2J"}, r"\\x1b"), ({"name": "\udcff"}, "udcff"), ({"mem": 2**31}, "whole")],
)
def test_what_xml_rpc_cannot_carry_is_bad_input(listener, field, cause):
    with pytest.raises(InputError, match=cause):
        client_of(listener).create_lease(**LATER, **field)


def test_a_closed_port_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match=rf"{unused.getsockname()[1]}: Connection refused"):
            client_of(unused).get_hosts()


def test_a_silent_server_times_out(listener):
    with pytest.raises(UnreachableError, match=r"timed out.*may have taken effect"):
        client_of(listener, timeout=0.05).get_hosts()


def test_a_booking_whose_answer_is_lost_is_not_sent_again(listener):
    answer_once(listener, b"")
    with pytest.raises(UnreachableError, match="may have taken effect"):
        client_of(listener).create_lease(**LATER)
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"SSH-2.0-OpenSSH_9.2\r\n", "SSH-2.0"),
        (b"HTTP/1.0 404 Not Found\r\n\r\n", "HTTP 404 Not Found"),
        (page("<html><p>Welcome</p></html>"), "not XML-RPC"),
        (page("{}"), "not XML-RPC"),
        (page(""), "not XML-RPC"),
        (result(xmlrpc.client.Fault(1, "no such method")), "fault 1: no such method"),
        (result((0,)), "wrong kind"),
        (result((["<lease/>"],)), "expected keys"),
    ],
)
def test_another_kind_of_server_is_told_apart(listener, answer, cause):
    answer_once(listener, answer)
    with pytest.raises(UnreachableError, match=cause):
        client_of(listener).get_queue()
