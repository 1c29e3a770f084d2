"""What the operations share."""

from collections.abc import Iterable, Iterator
from copy import copy
from datetime import tzinfo
from enum import StrEnum
from heapq import merge
from itertools import starmap

from haizea_rm.daemon.accounting.quotas import QuotaChecker
from haizea_rm.daemon.operations.access import controls, exempt_from_quotas
from haizea_rm.daemon.operations.arguments import parse_id
from haizea_rm.daemon.operations.views.structs import Struct, Views, with_detail
from haizea_rm.daemon.services.services import Services
from haizea_rm.formats.config.quotas import Quota
from haizea_rm.formats.requests.recurrence import MAX_OCCURRENCES
from haizea_rm.model.errors import NotFoundError
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.messages.events import Order
from haizea_rm.store.store import Change, Search
from haizea_rm.store.tables.users import User

_NO_QUOTA = Quota.model_construct()


class SeriesChange(StrEnum):
    """Recorded once, with the first lease, and shown in the history of each."""

    BOOKED = "booked the series"
    CONFIRMED = "confirmed the series"
    CANCELLED = "cancelled the series"


class BaseOperations:
    def __init__(self, services: Services, zone: tzinfo) -> None:
        self._services = services
        self._engine = engine = services.engine
        self._store = engine.store
        self._zone = zone
        self._views = Views(zone, engine.hosts, services.driver.address)
        self._quota_checker = QuotaChecker(engine, zone)

    def _apply(self, caller: User, lease_id: int, what: str, now: int, *orders: Order) -> None:
        with self._store.recording(Change("lease", lease_id, now, caller.name, str(what))):
            self._engine.apply(*orders, now=now, by=caller.name)

    def _quota(self, caller: User) -> Quota:
        return _NO_QUOTA if exempt_from_quotas(caller) else self._services.config.quotas.of(caller.name)

    def _lease(self, value: object) -> Lease:
        lease_id = parse_id("lease_id", value)
        if (lease := self._find(lease_id)) is None:
            raise NotFoundError(f"there is no lease {lease_id}")
        return lease

    def _find(self, lease_id: int) -> Lease | None:
        return self._engine.scheduler.leases.get(lease_id) or self._store.get(lease_id)

    def _series(self, series: int, search: Search) -> list[Lease]:
        """Its leases that match. Their ids follow on from the series' own."""
        ahead = search._replace(after_id=max(search.after_id, series - 1), limit=MAX_OCCURRENCES)
        found = self._store.find(ahead, self._engine.scheduler.leases)
        return [lease for lease in found if lease.request.series == series][: search.limit]

    def _hosts(self, names: list[str]) -> list[Host]:
        hosts = {host.name.lower(): host for host in self._engine.scheduler.hosts.values()}
        for name in names:
            if name.lower() not in hosts:
                raise NotFoundError(f"there is no host {name!r}")
        return [hosts[name.lower()] for name in names]

    def _set_aside(self, caller: User) -> list[Struct]:
        return [self._views.set_aside(each) for each in self._services.set_aside()] if caller.admin else []

    def _show(self, caller: User, leases: Iterable[Lease]) -> Iterator[Struct]:
        """As they are now, however much later the structs are made."""
        scheduler = self._engine.scheduler
        forecast, suspendable = scheduler.forecast(self._engine.now()), scheduler.suspendable
        moment = [
            (
                copy(lease),
                forecast.slot(lease),
                with_detail(forecast.reason(lease), lease.detail, caller.admin),
                suspendable(lease.request),
            )
            for lease in leases
        ]
        return starmap(self._views.lease, moment)

    def _in_full(self, caller: User, lease: Lease) -> Struct:
        request, private = lease.request, controls(caller, lease)
        history = self._store.history("lease", lease.id)
        if request.series not in (0, lease.id):
            shared = self._store.history("lease", request.series)
            history = [change for change in shared if change.what in list(SeriesChange)] + history
            history.sort(key=lambda change: (change.time, change.what == SeriesChange.CANCELLED))
        if lease.incidents:
            unasked = [Change("lease", lease.id, time, "", what) for time, what in lease.incidents]
            history = list(merge(history, unasked, key=lambda change: change.time))
        return next(self._show(caller, [lease])) | {
            "ssh_key": request.ssh_key if private else None,
            "user_data": request.user_data if private else None,
            "history": self._views.history(history),
        }
