"""What webhooks and e-mail share: each attempt blocks a thread of its own, for a limited time."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import NamedTuple, Protocol


class Setback(NamedTuple):
    """Why a notice was not delivered."""

    cause: str  # for the log, so never a secret
    final: bool = False  # trying again would be no use
    recipient: str = ""  # if others can be served meanwhile
    wait: int = 0  # seconds, if the server asks for some


class _Client(Protocol):
    @property
    def sock(self) -> socket.socket | None: ...

    def close(self) -> None: ...


def within(seconds: int, client: _Client, talk: Callable[[], Setback | None]) -> Setback | None:
    """Runs `talk`, which uses the client, and closes that."""
    with _time_limit(seconds, client) as late:
        try:
            return talk()
        except OSError as error:
            if late.is_set() or isinstance(error.__context__ or error, TimeoutError):
                return Setback(f"no answer within {seconds} s")
            return Setback(error.strerror or str(error))
        finally:
            client.close()


@contextmanager
def _time_limit(seconds: int, client: _Client) -> Iterator[Event]:
    """A socket's own timeout starts again with every byte, so a slow server could hold us for ever."""
    late, done = Event(), Event()

    def watch() -> None:
        while not done.wait(1 if late.is_set() else seconds):  # there may be no socket to shut yet
            late.set()
            if sock := client.sock:
                with suppress(OSError):
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)  # beneath TLS, which is not thread-safe

    Thread(target=watch, daemon=True).start()
    try:
        yield late
    finally:
        done.set()
