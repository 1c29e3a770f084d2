"""Puts the daemon together, and runs it."""

import logging
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IReactorTime

from haizea_rm import __version__
from haizea_rm.daemon.engine import Engine
from haizea_rm.daemon.logs import start_logging
from haizea_rm.daemon.operations import Operations
from haizea_rm.daemon.rpc import Dispatcher
from haizea_rm.daemon.web import Site
from haizea_rm.drivers.interface import Driver
from haizea_rm.drivers.simulated import SimulatedDriver
from haizea_rm.formats.config import Config, load_config
from haizea_rm.formats.times import format_time
from haizea_rm.model.errors import ConflictError
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.scheduler.core import Scheduler
from haizea_rm.store.opening import open_state
from haizea_rm.store.store import Store

log = logging.getLogger(__name__)

BACKLOG = 1024  # connections that may wait to be accepted


def serve(config_path: Path | None) -> None:
    """Run until SIGTERM or SIGINT. Raises a HaizeaError if the daemon cannot start."""
    config = load_config(config_path)
    start_logging(config.timezone)
    reactor = _steady_reactor()
    with open_state(config.state) as connection:
        driver = SimulatedDriver(reactor, config.overheads)
        engine = build_engine(config, Store(connection), driver, reactor, time.time)
        dispatcher = Dispatcher(Operations(engine, config.timezone), reactor)
        site = Site(dispatcher.answer, lambda: engine.problem, _own_names(config.listen.host), reactor)
        url = _listen(reactor, site, config.listen.host, config.listen.port)
        engine.start(config.hosts)
        # Only once the reactor runs does SIGTERM stop it cleanly.
        reactor.callWhenRunning(_announce, url, config, engine)
        reactor.run()
    log.info("stopped; VMs are left running")


def build_engine(
    config: Config, store: Store, driver: Driver, clock: IReactorTime, wall: Callable[[], float]
) -> Engine:
    def show_time(seconds: int) -> str:
        return format_time(seconds, config.timezone)

    def new_scheduler(hosts: Sequence[Host], leases: Sequence[Lease]) -> Scheduler:
        return Scheduler(hosts, config.policy, config.overheads, show_time, leases)

    return Engine(store, new_scheduler, driver, clock, wall)


def _steady_reactor() -> Any:
    from twisted.internet import reactor  # importing it installs it

    # Twisted times its calls by the system clock, so a step would delay them all, or fire them early.
    reactor.seconds = time.monotonic  # type: ignore[method-assign, misc]
    return reactor


def _own_names(host: str) -> list[str]:
    names = ["localhost", host, socket.gethostname()]
    return names if host in ("localhost", "127.0.0.1", "::1") else [*names, socket.getfqdn()]


def _listen(reactor: Any, site: Site, host: str, port: int) -> str:
    shown = f"[{host}]" if ":" in host else host
    try:
        listening = reactor.listenTCP(port, site, BACKLOG, host)
    except CannotListenError as error:
        cause = getattr(error.socketError, "strerror", None) or error.socketError
        raise ConflictError(
            f"cannot listen on {shown}:{port}: {cause}. Set `listen` to another address"
        ) from None
    return f"http://{shown}:{listening.getHost().port}"


def _announce(url: str, config: Config, engine: Engine) -> None:
    scheduler = engine.scheduler
    log.info(
        "haizea %s has %d %s hosts and %d leases, kept in %s",
        *(__version__, len(scheduler.hosts), config.driver.type, len(scheduler.leases), config.state),
    )
    log.info("listening on %s", url)
