"""Tells systemd how the daemon is doing, as sd_notify(3) describes. Without systemd it does nothing."""

import logging
import os
import socket
import time

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self) -> None:
        """Takes its variables out of the environment: a driver's programs must not speak for the daemon."""
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        for_us = os.environ.pop("WATCHDOG_PID", "") in ("", str(os.getpid()))
        self._watchdog = int(microseconds) / 1e6 if for_us and microseconds.isdecimal() else 0

    def feed_watchdog(self, reactor: IReactorTime) -> None:
        """From the reactor, so that a daemon that hangs is restarted."""
        if self._watchdog:
            feeding = LoopingCall(self._send, "WATCHDOG=1")
            feeding.clock = reactor
            feeding.start(self._watchdog / 2)

    def ready(self, status: str) -> None:
        self._send("READY=1", f"STATUS={' '.join(status.split())}")

    def reloading(self) -> None:
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, *lines: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
                channel.sendto("\n".join(lines).encode(errors="replace"), self._address)
        except OSError as error:
            log.warning("cannot tell systemd %s: %s", lines[0], error.strerror or error)
