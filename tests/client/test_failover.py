"""Several URLs. Each is a relay to one real daemon, which can stand by, or lose the daemon's answer."""

import xmlrpc.client
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.request import Request, urlopen

import pytest

from haizea_rm.client.address import parse_address
from haizea_rm.client.errors import UnreachableError
from haizea_rm.client.login import Login, find_login, save_login
from haizea_rm.client.rpc import Client
from haizea_rm.model.errors import InputError
from haizea_rm.model.leadership import HEADER


class Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        relay, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        answer = b""
        if relay.leadership != "standby":
            with urlopen(Request(relay.daemon_url, body, {"Content-Type": "text/xml"})) as reply:
                answer = reply.read()
            if (method := xmlrpc.client.loads(body)[1]) != "test_func":
                relay.calls.append(method)
                if relay.successor:
                    relay.leadership, relay.successor.leadership = "standby", "leader"
                    return
        self.send_response(200)
        self.send_header(HEADER, relay.leadership)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(start_daemon):
    daemon, relays = start_daemon(), [ThreadingHTTPServer(("127.0.0.1", 0), Relay) for _ in range(2)]
    for relay, leadership in zip(relays, ["leader", "standby"], strict=True):
        relay.daemon_url, relay.leadership, relay.successor, relay.calls = daemon.url, leadership, None, []
        Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
    yield daemon, relays, ", ".join(f"127.0.0.1:{relay.server_port}" for relay in relays)
    for relay in relays:
        relay.shutdown()
        relay.server_close()


def test_a_lost_answer_books_once_and_extends_once(site):
    daemon, (first, second), urls = site
    client, first.successor = Client(urls), second
    assert client.create_lease(start="+5h", duration="1h") == 1
    assert first.calls == second.calls == ["create_lease"]
    assert len(daemon.rpc.get_leases()) == 1
    first.successor, second.successor = None, first
    with pytest.raises(UnreachableError, match="may have taken effect"):
        client.update_lease(1, extend="1h")
    assert client.get_lease(1)["duration_req"] == 7200


def test_one_that_is_cut_off_is_only_asked_if_none_leads(site):
    _, (first, second), urls = site
    first.leadership = "cut-off"
    Client(urls).get_hosts()
    second.leadership = "leader"
    Client(urls).get_queue()
    assert (first.calls, second.calls) == (["get_hosts"], ["get_queue"])
    first.leadership = second.leadership = "standby"
    with pytest.raises(UnreachableError, match=r"(?s)no daemon leads.*stands by.*stands by"):
        Client(urls, timeout=0.3).get_hosts()


def test_a_login_holds_for_its_daemons_and_no_other():
    addresses = [parse_address(f"https://{name}") for name in ("one", "two")]
    save_login(kept := Login(addresses[0], "ana", "secret").at(addresses))
    assert find_login("one, two,") == find_login("ana:secret@one,two") == kept
    assert find_login("two") == kept.at(addresses[1:])
    assert find_login("one,other").token == ""
    with pytest.raises(InputError, match="give it once"):
        find_login("ana:x@one,ben:y@two")
