"""What really crosses the site's network."""

import socket
import threading
from contextlib import contextmanager

_EVERY_PROTOCOL = socket.htons(3)


@contextmanager
def frames_on(interface):
    """A list that fills with those of one of the gateway's interfaces while the block runs."""
    frames, over = [], threading.Event()

    def listen():
        while True:
            try:
                frames.append(tap.recv(1 << 16))
            except TimeoutError:
                if over.is_set():
                    return

    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, _EVERY_PROTOCOL) as tap:
        tap.bind((interface, 0))
        tap.settimeout(0.05)
        listener = threading.Thread(target=listen)
        listener.start()
        try:
            yield frames
        finally:
            over.set()
            listener.join()
