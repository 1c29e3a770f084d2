"""Real HTTP and SMTP servers on loopback that keep the notices they are sent."""

import base64
import email.policy
import json
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

SECRET = "whsec_" + base64.b64encode(b"only the tests know this secret!").decode()
PASSWORD = "correct horse"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def server_context(tls):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tls["certificate"], tls["key"])
    return context


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def notice(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.posts.append(
            Post(self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])))
        )
        server.awake.wait()
        with suppress(OSError):
            self.send_response(server.statuses.pop(0) if server.statuses else server.status)
            for header in server.headers.items():
                self.send_header(*header)
            self.end_headers()

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with `status`. It hangs while `awake` is cleared."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = server_context(tls).wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/hook?token=hush"
        self.posts, self.statuses, self.status, self.headers = [], [], 204, {}
        self.awake = threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def config(self, **keys):
        return {"url": self.url, "secret": SECRET, **keys}

    @property
    def heard(self):
        return [
            (post.notice["data"]["id"], post.notice["type"].removeprefix("lease.")) for post in self.posts
        ]

    def close(self):
        self.awake.set()
        self.shutdown()
        self.server_close()


class MailServer:
    """`refusals` are its answers by sender or recipient, or under DATA."""

    def __init__(self, **options):
        self.messages, self.refusals, self.port = [], {}, free_port()
        self._controller = Controller(self, "127.0.0.1", self.port, authenticator=self._sign_in, **options)
        self._controller.start()

    def config(self, **keys):
        return {"server": "127.0.0.1", "port": self.port, "tls": "none", "sender": "pool@lab.test", **keys}

    @property
    def heard(self):
        return [(*message.recipients, message["Subject"]) for message in self.messages]

    def close(self):
        self._controller.stop()

    def _sign_in(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() == PASSWORD, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if address not in self.refusals:
            envelope.mail_from = address
        return self.refusals.get(address, "250 OK")

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if "DATA" not in self.refusals:
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            message.recipients, message.signed_in = envelope.rcpt_tos, bool(session.authenticated)
            self.messages.append(message)
        return self.refusals.get("DATA", "250 OK")


class SlowServer:
    """Begins an answer, and never stops adding to it."""

    def __init__(self, beginning):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._closed = threading.Event()
        threading.Thread(target=self._drip, args=[beginning], daemon=True).start()

    def close(self):
        self._closed.set()
        self._listener.close()

    def _drip(self, beginning):
        with suppress(OSError), self._listener.accept()[0] as connection:
            connection.sendall(beginning)
            while not self._closed.wait(0.1):
                connection.sendall(b"x")
