"""The site's hosts and all that works on them: driver, engine, health checks, reconciliation and notices."""

from collections.abc import Callable
from functools import partial
from typing import Any

from haizea_rm.daemon.advisers import Advisers
from haizea_rm.daemon.balancer import Balancer
from haizea_rm.daemon.engine import Engine, NewScheduler
from haizea_rm.daemon.fenced import FencedDriver
from haizea_rm.daemon.health import HealthChecks
from haizea_rm.daemon.legacy.accounting import Accountant, SiteScheduler
from haizea_rm.daemon.notices.postman import Postman
from haizea_rm.daemon.offers.lenders import Lenders
from haizea_rm.daemon.reconciler import Reconciler
from haizea_rm.drivers import choice
from haizea_rm.drivers.interface import Driver
from haizea_rm.formats.config import Config
from haizea_rm.formats.values import shown
from haizea_rm.model.driver_settings import CommandSettings, LibvirtSettings, SimulatedSettings
from haizea_rm.model.errors import NotFoundError
from haizea_rm.model.hosts import HostState
from haizea_rm.model.lease import Lease
from haizea_rm.model.request import LeaseType
from haizea_rm.plugins.catalogue import Catalogue, discover
from haizea_rm.store.store import Store


class Pool:
    def __init__(
        self,
        config: Config,
        store: Store,
        reactor: Any,
        wall: Callable[[], float],
        driver: Driver | None = None,
    ) -> None:
        """`driver` stands in for the one that the configuration names."""
        self.driver = driver or choice.make_driver(
            reactor, config.driver, config.overheads, store.site_id, config.state_folder
        )
        self._fenced = FencedDriver(self.driver, store.fence, reactor)
        fenced = self._fenced.driver
        self._accountant = Accountant(config, wall)
        self.engine = Engine(store, self._scheduler_for(config), fenced, reactor, wall)
        self.config = config  # the one in force
        self._postman = Postman(self.engine, reactor, config.timezone)
        self.engine.letters_for = self._postman.letters_for
        self.lenders = Lenders(self.engine, reactor)
        self.advisers = Advisers(self.engine, reactor)
        self._balancer = Balancer(self.engine, self.advisers, reactor)
        self._health = HealthChecks(self.engine, fenced, reactor)
        self._reconciler: Reconciler | None = None
        if not isinstance(config.driver, SimulatedSettings):  # its hosts never fail, and may be thousands
            self._reconciler = Reconciler(self.engine, fenced, reactor)
            self.engine.observers += self._health, self._reconciler
            self.engine.outbox.enactor.clearance = self._reconciler.clearance
            self.engine.on_built = self._reconciler.survey_all  # image caches are not in the store
            self.driver.watch(self._reconciler)

    def start(self) -> None:
        """Take up where the store left off."""
        catalogue = discover(self.config.plugins).checked()
        self._postman.configure(self.config.notices)
        self.engine.configure(self.config.hosts)
        self.lenders.configure(self.config)
        self._use_plugins(catalogue)
        self._health.excuse_busy_hosts()
        self._watch_hosts()

    async def close(self) -> None:
        """VMs are left running."""
        self.engine.close()
        self._accountant.close()
        self._postman.close()
        self.lenders.close()
        self._balancer.close()
        self._health.close()
        if self._reconciler:
            self._reconciler.close()
        await self._fenced.close()
        await self.advisers.close()

    def set_host_state(
        self, name: str, state: HostState, reason: str, by: str = ""
    ) -> tuple[list[int], list[int]]:
        """The ids of the promises that it moved, and of those that it put at risk."""
        host = next((host for host in self.engine.scheduler.hosts.values() if host.name == name), None)
        if host is None:
            raise NotFoundError(f"there is no host {shown(name)}")
        host = host._replace(state=state, reason="" if state is HostState.UP else reason, silence=None)
        changed = self.engine.change_hosts([host], by).changed
        promises = [lease for _, lease in sorted(changed.items()) if _is_future_promise(lease)]
        at_risk = [lease.id for lease in promises if lease.at_risk]
        return [lease.id for lease in promises if not lease.at_risk], at_risk

    def reload(self, config: Config) -> None:
        """Raises a HaizeaError if it changes nothing."""
        old = self.config
        choice.check_change(old.driver, config.driver)
        catalogue = discover(config.plugins).checked()
        replan = _rules(config) != _rules(old)
        self.engine.configure(config.hosts, self._scheduler_for(config) if replan else None)
        choice.reconfigure(self.driver, config.driver, config.overheads)
        self.config = config
        self._postman.configure(config.notices)
        self.lenders.configure(config)
        self._use_plugins(catalogue)
        self._watch_hosts()
        if self._reconciler:
            self._reconciler.survey_all()

    def _use_plugins(self, catalogue: Catalogue) -> None:
        self.advisers.configure(self.config, catalogue)
        self._balancer.plan()

    def _scheduler_for(self, config: Config) -> NewScheduler:
        return partial(SiteScheduler, config, self._accountant.probes)

    def _watch_hosts(self) -> None:
        driver = self.config.driver
        can_probe = (
            driver.health if isinstance(driver, CommandSettings) else isinstance(driver, LibvirtSettings)
        )
        self._health.configure(self.config.health if can_probe else None)


def _rules(config: Config) -> tuple[object, ...]:
    return config.policy, config.overheads, config.imaging, config.admission


def _is_future_promise(lease: Lease) -> bool:
    return lease.request.type is not LeaseType.BEST_EFFORT and lease.started is None and not lease.finished
