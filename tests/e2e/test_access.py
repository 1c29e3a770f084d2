"""Tokens and TLS, against a real daemon."""

import json
import socket
import ssl
import xmlrpc.client
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection

import pytest

from haizea_rm.client.rpc import Client
from haizea_rm.model.errors import InputError
from tests.support.certificates import Authority
from tests.support.commands import shell


@pytest.fixture
def secured(start_daemon, authority):
    return start_daemon({"auth": "tokens", "tls": authority.issue()}, ca_file=authority.file)


def get(daemon, path, **headers):
    with closing(HTTPConnection(daemon.config["listen"], timeout=10)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_a_library_signs_in_by_url_until_the_user_is_removed(secured):
    user = f"haizea user {{}} --config {secured.config_path}"
    token = shell(user.format("add ana")).stdout.removesuffix("\n")
    with secured.proxy(secured.url.replace("://", f"://ana:{token}@")) as ana:
        assert ana.get_lease(ana.create_lease({"start": "now", "duration": 60}))["owner"] == "ana"
        assert shell(user.format("remove ana")).returncode == 0
        for stranger in ana, secured.proxy(secured.url):
            with pytest.raises(xmlrpc.client.ProtocolError) as refusal:
                stranger.get_leases()
            assert refusal.value.errcode == 401
            assert dict(refusal.value.headers)["WWW-Authenticate"].startswith("Basic ")
    assert "failed sign-in" in secured.log
    assert token not in secured.log


def test_a_login_is_private_and_serves_only_its_daemon(secured, start_daemon, tmp_path):
    def run(line):
        result = shell(line, "", tmp_path)
        assert token not in result.stdout + result.stderr
        return result.returncode, result.stdout + result.stderr

    secured.url_of("ana")
    token, kept = secured.tokens["ana"], tmp_path / "user-config/haizea/login.json"
    login = f"haizea login ana -s {secured.url} --ca-file ca.pem"
    status, text = run(f"echo wrong | {login} -D")
    assert (status, "does not accept" in text, kept.exists()) == (1, True, False)
    assert run(f"echo {token} | {login}") == (0, f"Signed in to {secured.url} as ana.\n")
    assert kept.stat().st_mode & 0o777 == 0o600
    assert json.loads(kept.read_text())["server"] == secured.url

    status, text = run(f"cd /; haizea request -t now -d 1h; haizea show 1 -s {secured.config['listen']}")
    assert (status, "ana booked" in text) == (0, True)
    assert run("haizea host down node1") == (
        1,
        "Error: only an operator may set a host's state, and ana is not one\n",
    )

    other = start_daemon({"auth": "tokens"})
    assert "needs you to sign in" in run(f"haizea list -s {other.url}")[1]
    assert "failed sign-in" not in other.log
    assert (run("haizea logout"), kept.exists()) == ((0, "Signed out.\n"), False)


def test_the_commands_verify_the_certificate(secured, authority, tmp_path):
    url, stranger = secured.url_of("op"), Authority(tmp_path / "other")
    assert shell("haizea hosts", url, HAIZEA_CA_FILE=str(authority.file)).returncode == 0
    for server, flags, status, message in [
        (url, "", 3, "not trusted"),
        (url, f"--ca-file {stranger.file}", 3, "not trusted"),
        (url.replace("127.0.0.1", "localhost"), f"--ca-file {authority.file}", 3, "Hostname mismatch"),
        (url, "--ca-file missing.pem", 2, "cannot be read"),
        (url.replace("https", "http"), "", 3, "begins with https://"),
    ]:
        result = shell(f"haizea hosts {flags}", server)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr
        assert secured.tokens["op"] not in result.stderr
    assert "Traceback" not in secured.log


@pytest.mark.parametrize("protocols", [["http/1.1"], ["h2", "http/1.1"]], ids=["python", "curl or a browser"])
def test_clients_that_name_their_protocols_are_served(secured, authority, protocols):
    context = ssl.create_default_context(cafile=authority.file)
    context.set_alpn_protocols(protocols)
    with closing(HTTPSConnection(secured.config["listen"], timeout=10, context=context)) as connection:
        connection.request("GET", "/health")
        assert connection.getresponse().status == 200


def test_a_reload_takes_a_new_certificate(secured, tmp_path):
    renewer = Authority(tmp_path / "renewed")
    files = renewer.issue()
    assert "is not the key of" in secured.reload(tls=secured.config["tls"] | {"key": files["key"]})
    assert secured.proxy(secured.url_of("op")).test_func() == 0
    assert "INFO" in secured.reload(tls=files)
    secured.ca_file = renewer.file
    assert secured.proxy(secured.url_of("op")).test_func() == 0


def test_no_token_crosses_a_network_in_the_clear(monkeypatch):
    monkeypatch.setattr(socket.socket, "getpeername", lambda _: ("192.0.2.1", 80))
    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(InputError, match="in the clear"):
            Client(f"http://ana:token@127.0.0.1:{server.getsockname()[1]}").get_hosts()
        with server.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_behind_a_proxy_the_daemon_answers_to_its_server_names(start_daemon):
    daemon = start_daemon({"auth": "tokens", "tls": "proxy", "server_names": ["leases.example"]})
    assert get(daemon, "/health", Host="Leases.Example:443") == 200
    assert get(daemon, "/", Host="leases.example") == 401
    assert get(daemon, "/health", Host="other.example") == 403
    daemon.reload(server_names=["other.example"])
    assert get(daemon, "/health", Host="other.example") == 200


def test_an_unsafe_set_up_does_not_start(tmp_path):
    (tmp_path / "site.yaml").write_text(
        "{listen: 0, driver: {type: command, start: ['true'], stop: ['true']}}"
    )
    result = shell("haizea serve --config site.yaml", folder=tmp_path)
    assert (result.returncode, "auth: tokens" in result.stderr) == (2, True)
    assert not (tmp_path / "haizea.db").exists()
