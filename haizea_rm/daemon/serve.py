"""Puts the daemon together, and runs it."""

import logging
import signal
import socket
import time
from pathlib import Path
from typing import Any

from OpenSSL import SSL
from sqlalchemy import Connection
from twisted.internet.defer import Deferred
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IOpenSSLServerConnectionCreator
from zope.interface import implementer

from haizea_rm import __version__
from haizea_rm.daemon.access import ANYONE, Gate
from haizea_rm.daemon.legacy.state import state_file
from haizea_rm.daemon.logs import start_logging
from haizea_rm.daemon.pool import Pool
from haizea_rm.daemon.routes import Routes
from haizea_rm.daemon.safety import require_safe
from haizea_rm.daemon.systemd import Notifier
from haizea_rm.daemon.tls import Identity, load_identity
from haizea_rm.formats.config import Address, Config, Tls, load_config
from haizea_rm.model.errors import ConflictError, HaizeaError, InputError
from haizea_rm.store.opening import open_state
from haizea_rm.store.store import Store
from haizea_rm.store.users import User, Users

log = logging.getLogger(__name__)

BACKLOG = 1024  # connections that may wait to be accepted


def serve(config_path: Path | None) -> None:
    """Run until SIGTERM or SIGINT. Raises a HaizeaError if the daemon cannot start."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    config = load_config(config_path)
    require_safe(config)
    identity = load_identity(config)
    start_logging(config.timezone)
    with state_file(config) as state, open_state(state) as connection:
        Daemon(config_path, config, identity, connection).run()
    log.info("stopped; VMs are left running")


def steady_reactor() -> Any:
    from twisted.internet import reactor  # importing it installs it

    # Twisted times its calls by the system clock, so a step would delay them all, or fire them early.
    reactor.seconds = time.monotonic  # type: ignore[method-assign, misc]
    return reactor


@implementer(IOpenSSLServerConnectionCreator)
class Daemon:
    def __init__(
        self, path: Path | None, config: Config, identity: Identity | None, connection: Connection
    ) -> None:
        self._path, self._config, self._identity = path, config, identity
        self._reactor = reactor = steady_reactor()
        self._systemd = Notifier()
        self._users = Users(connection)
        self._gate = Gate(self._users, reactor)
        self._pool = pool = Pool(config, Store(connection), reactor, time.time)
        self._site = Routes(pool, self._sign_in, reactor).site
        self._machine_names = _machine_names(config.listen.host)
        self._port = self._listen(config.listen)
        self._address = config.listen._replace(port=self._port.getHost().port)

    def run(self) -> None:
        self._open_doors()
        self._pool.start()
        signal.signal(signal.SIGHUP, lambda *_: self._reactor.callFromThread(self._reload))
        self._reactor.addSystemEventTrigger(
            "before", "shutdown", lambda: Deferred.fromCoroutine(self._stop())
        )
        # Only once the reactor runs does SIGTERM stop it cleanly.
        self._reactor.callWhenRunning(self._announce)
        self._reactor.run()

    def serverConnectionForTLS(self, protocol: object) -> SSL.Connection:  # noqa: N802
        """Asked for each connection, so a reloaded certificate serves the next one."""
        assert self._identity
        return SSL.Connection(self._identity.context)

    def _sign_in(self, authorization: bytes | None, peer: str) -> User | None:
        return self._gate.sign_in(authorization, peer) if self._config.auth == "tokens" else ANYONE

    def _listen(self, address: Address) -> Any:
        try:
            if self._identity:
                return self._reactor.listenSSL(address.port, self._site, self, BACKLOG, address.host)
            return self._reactor.listenTCP(address.port, self._site, BACKLOG, address.host)
        except CannotListenError as error:
            cause = getattr(error.socketError, "strerror", None) or error.socketError
            raise ConflictError(
                f"cannot listen on {_shown(address)}: {cause}. Set `listen` to another address"
            ) from None

    def _open_doors(self) -> None:
        identity = self._identity
        self._site.names = [
            *self._machine_names,
            *self._config.server_names,
            *(identity.names if identity else ()),
        ]
        if identity and identity.flaw:
            log.warning("%s", identity.flaw)
        if self._config.auth == "tokens" and not self._users.all():
            log.warning("nobody can sign in yet: run `haizea user add NAME --admin --config %s`", self._path)

    @property
    def _listening(self) -> str:
        return f"listening on {'https' if self._identity else 'http'}://{_shown(self._address)}"

    @property
    def _page_address(self) -> str:
        """As a browser would be given it."""
        config, address = self._config, self._address
        names = [name for name in config.server_names if "*" not in name]
        if config.tls and not self._identity and names:
            return f"https://{names[0]}/"  # the proxy's
        if address.host in ("0.0.0.0", "::"):
            address = address._replace(host=next(iter(names), self._machine_names[-1]))
        return f"{'https' if self._identity else 'http'}://{_shown(address)}/"

    def _announce(self) -> None:
        scheduler, config = self._pool.engine.scheduler, self._config
        log.info(
            "haizea %s has %d %s hosts and %d leases, kept in %s",
            *(__version__, len(scheduler.hosts), config.driver.type, len(scheduler.leases)),
            config.state if config.simulation.keep_state else "a temporary file",
        )
        log.info("the calendar is at %s", self._page_address)
        log.info("%s", self._listening)
        self._systemd.ready(self._listening)
        self._systemd.feed_watchdog(self._reactor)

    def _reload(self) -> None:
        self._systemd.reloading()
        status = self._listening
        try:
            config = load_config(self._path)
            require_safe(config)
            self._require_reloadable(config)
            identity = load_identity(config)
            self._pool.reload(config)
        except HaizeaError as error:
            status = f"the configuration is not reloaded, and the old one stays in force: {error}"
            log.error("%s", status)
        else:
            self._config, self._identity = config, identity
            self._open_doors()
            log.info("reloaded the configuration")
        finally:
            self._systemd.ready(status)

    def _require_reloadable(self, new: Config) -> None:
        old = self._config
        changes = {
            "changing `listen`": new.listen not in (old.listen, self._address),
            "changing `state`": new.state.resolve() != old.state.resolve(),
            "changing `timezone`": new.timezone != old.timezone,
            "turning the daemon's own `tls` on or off": isinstance(new.tls, Tls) != isinstance(old.tls, Tls),
        }
        if change := next(filter(changes.get, changes), None):
            raise InputError(f"{change} needs a restart")

    async def _stop(self) -> None:
        self._systemd.stopping()
        self._port.stopListening()
        await self._pool.close()


def _machine_names(host: str) -> list[str]:
    names = ["localhost", host, socket.gethostname()]
    return names if host in ("localhost", "127.0.0.1", "::1") else [*names, socket.getfqdn()]


def _shown(address: Address) -> str:
    return f"[{address.host}]:{address.port}" if ":" in address.host else f"{address.host}:{address.port}"
