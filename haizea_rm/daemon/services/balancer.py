"""Asks the balancer plugin now and then, and puts its proposal to the scheduler."""

import logging
from typing import Any

from twisted.internet.defer import Deferred

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.plugin_pool import PluginPool
from haizea_rm.model.errors import HaizeaError
from haizea_rm.model.settings.plugins import Kind

log = logging.getLogger(__name__)


class Balancer:
    def __init__(self, engine: Engine, plugin_pool: PluginPool, clock: Any) -> None:
        self._engine = engine
        self._plugin_pool = plugin_pool
        self._alarm = Alarm(clock, lambda: Deferred.fromCoroutine(self._balance()))
        self._asking = False
        self._last_refusal = ""

    def plan(self) -> None:
        """Call it after the plugins have changed."""
        settings = self._plugin_pool.catalogue.settings
        if settings.of(Kind.BALANCE):
            self._alarm.wake_in(settings.balance_every)

    def close(self) -> None:
        self._alarm.close()

    async def _balance(self) -> None:
        uses = self._plugin_pool.catalogue.settings.of(Kind.BALANCE)
        if self._asking or not uses:
            return
        self._asking, refusal, who = True, "", f"the balancer {uses[0].name}"
        try:
            if proposal := await self._plugin_pool.proposal():
                self._engine.apply(proposal.order(self._engine.scheduler), by=who)
        except HaizeaError as error:
            if (refusal := str(error)) != self._last_refusal:
                log.info("%s is not followed: %s", who, refusal)
        finally:
            self._asking, self._last_refusal = False, refusal
            self.plan()
