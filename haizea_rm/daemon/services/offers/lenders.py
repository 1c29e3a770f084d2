"""Follows the hosts that lend, through their reports and their silence, and keeps the scheduler told."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from typing import Any

from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.runtime.alarm import Alarm
from haizea_rm.daemon.services.offers.account import Offer
from haizea_rm.daemon.services.offers.amounts import NOTHING, Amounts, amounts_of, in_use, resources_of
from haizea_rm.daemon.services.offers.lender import Lender
from haizea_rm.daemon.services.offers.shortage import Claim, review_claims
from haizea_rm.formats.config.file import Config
from haizea_rm.formats.config.hosts import AssumedSize
from haizea_rm.formats.config.offers import Offers
from haizea_rm.formats.requests.host_report import HostReport
from haizea_rm.formats.values.basic import MAX_RESOURCES
from haizea_rm.model.errors import ConflictError, HaizeaError, InputError, UnavailableError
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.events import LentCapacity
from haizea_rm.model.resources import Resources
from haizea_rm.scheduler.core import Scheduler

log = logging.getLogger(__name__)

REVIEW = 1  # seconds between looks for silence, aged offers and shortage
WATERMARK_PERIOD = 300
STALL = 5  # seconds by which a review is late, if the daemon itself could not listen


class Lenders:
    def __init__(self, engine: Engine, clock: Any) -> None:
        self.by_host: dict[int, Lender] = {}  # by host id, as all here; a silent host has none
        self._engine = engine
        self._clock = clock
        self._settings = Offers.model_construct()
        self._configured: dict[int, Resources] = {}
        self._totals: dict[int, dict[str, int]] = {}  # as far as they have been reported
        self._leases_by_host: dict[int, dict[int, Lease]] = defaultdict(dict)
        self._homes: dict[int, set[int]] = {}  # by lease id: the hosts that it is on
        self._claims: dict[int, Claim] = {}
        self._unsettled: set[int] = set()
        self._told: Scheduler | None = None
        self._last_reset = self._last_review = clock.seconds()
        self._alarm = Alarm(clock, self._review)

    def configure(self, config: Config) -> None:
        """At start-up and after each reload."""
        scheduler, self._settings = self._engine.scheduler, config.offers
        sizes = {host.name: host.capacity for host in config.hosts}
        lending = [host for host in scheduler.hosts.values() if host.lends and not host.removed]
        known, self._configured = self._configured, {host.id: sizes[host.name] for host in lending}
        for gone in known.keys() - self._configured.keys():
            self.by_host.pop(gone, None)
            self._totals.pop(gone, None)
        self.leases_changed(scheduler.leases.values())
        for host in lending:
            if host.id not in known and (running := self._running(host.id)):
                self.by_host[host.id] = Lender(config.offers.hold, self._clock.seconds(), running)
                self._totals[host.id] = dict(amounts_of(host.capacity))  # what it last reported, if it did
        with suppress(UnavailableError):  # each report tries again
            self._engine.change_hosts([host._replace(capacity=self._size(host)) for host in lending])
        self._told = None
        self._alarm.wake_in(REVIEW)

    def close(self) -> None:
        self._alarm.close()

    def report(self, host: Host, report: HostReport, by: str) -> None:
        if not host.lends:
            raise ConflictError(
                f"host {host.name} lends nothing until it is configured as `capacity: offered`"
            )
        now, before, total = self._clock.seconds(), self.by_host.get(host.id), self._totals.get(host.id, {})
        lender = copy(before) if before else Lender(self._settings.hold, now)
        offers = [Offer(each.id, +Counter(each.resources), now) for each in report.offers]
        self.by_host[host.id], self._totals[host.id] = lender, {**total, **(report.total or {})}
        try:
            lender.hear(offers, report.rescind, now)
            self._settle(host.id)
            if len((size := self._size(host)).extra) > MAX_RESOURCES:
                raise InputError(f"a host may have up to {MAX_RESOURCES} kinds of resource")
            if size != host.capacity:
                self._engine.change_hosts([host._replace(capacity=size)], by)
            if lenders := self._if_new(host.id):
                self._engine.lend(*lenders)
        except HaizeaError:
            self._totals[host.id] = total
            del self.by_host[host.id]
            self.by_host.update({host.id: before} if before else {})
            raise
        if not (before and before.has_reported):
            log.info("%s has begun to report", host.name)
        self._alarm.wake_in(REVIEW)

    def host_changed(self, host: Host, before: Host | None) -> None:
        """The scheduler keeps a host's lent capacity, whatever its state."""

    def leases_changed(self, leases: Collection[Lease]) -> None:
        for lease in leases if self._configured or self._homes else ():
            for host_id in self._homes.pop(lease.id, ()):
                del self._leases_by_host[host_id][lease.id]
                self._unsettled.add(host_id)
            for host_id in self._configured.keys() & in_use([lease]).keys():
                self._homes.setdefault(lease.id, set()).add(host_id)
                self._leases_by_host[host_id][lease.id] = lease
                self._unsettled.add(host_id)

    def settled(self) -> dict[int, Lender]:
        """The lenders, with all that has happened in their accounts."""
        for host_id in self._unsettled:
            self._settle(host_id)
        return self.by_host

    def _running(self, host_id: int) -> Amounts:
        used = in_use(self._leases_by_host[host_id].values()).get(host_id)
        return amounts_of(used) if used else NOTHING

    def _total(self, host_id: int) -> Amounts | None:
        configured, reported = self._configured[host_id], self._totals.get(host_id, {})
        if isinstance(configured, AssumedSize) and not reported:
            return None
        return Counter({**amounts_of(configured), **reported})

    def _size(self, host: Host) -> Resources:
        if (total := self._total(host.id)) is None:
            lender = self.by_host.get(host.id)
            total = amounts_of(host.capacity) | (lender.account.watermark if lender else NOTHING)
        return resources_of(total)

    def _settle(self, host_id: int) -> None:
        if lender := self.by_host.get(host_id):
            lender.account.total, lender.account.hold = self._total(host_id), self._settings.hold
            lender.settle(self._running(host_id), self._clock.seconds())

    def new_lent_capacity(self) -> list[LentCapacity]:
        if self._told is not self._engine.scheduler:
            self._told = self._engine.scheduler
            self._unsettled.update(self._configured)
        while self._unsettled:
            self._settle(host_id := self._unsettled.pop())
            if lenders := self._if_new(host_id):
                return lenders  # one at a time, so that calls and timers get their turn
        return []

    def _if_new(self, host_id: int) -> list[LentCapacity]:
        lent = nothing = LentCapacity(host_id, Resources(0, 0))
        if lender := self.by_host.get(host_id):
            amounts, claim = lender.amounts & lender.account.watermark, self._claims.get(host_id)
            if claim and claim.closes(lender):
                amounts = amounts & lender.account.running
            lent = LentCapacity(host_id, resources_of(amounts), lender.doubt)
        return [] if lent == (self._engine.scheduler.lent_by(host_id) or nothing) else [lent]

    def _review(self) -> None:
        now = self._clock.seconds()
        stalled, self._last_review = now - self._last_review > REVIEW + STALL, now
        if resetting := now - self._last_reset > WATERMARK_PERIOD:
            self._last_reset = now
        for host_id, lender in list(self.by_host.items()):
            if stalled:
                lender.heard = now
            if now - lender.heard >= self._settings.silence:
                name = self._engine.hosts[host_id].name
                log.warning("%s has been silent for %d s, and lends nothing", name, now - lender.heard)
                del self.by_host[host_id]
            elif resetting:
                lender.account.reset_watermark()
            elif now < lender.next_ageing:
                continue
            self._unsettled.add(host_id)
        with suppress(UnavailableError):
            claims = review_claims(self._claims, self.by_host, self._engine.scheduler, self._engine.now())
            self._unsettled.update(
                each for each in claims | self._claims if claims.get(each) != self._claims.get(each)
            )
            self._claims = claims
        if self._unsettled:
            self._engine.wake()
        if self.by_host:
            self._alarm.wake_in(REVIEW)
