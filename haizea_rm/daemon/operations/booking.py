"""Booking leases and maintenance, and asking first."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import tzinfo

from haizea_rm.daemon.accounting.quotas import UserQuota
from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.operations.arguments import parse_struct
from haizea_rm.daemon.operations.lookup import Lookup
from haizea_rm.daemon.operations.recorder import Recorder, SeriesChange
from haizea_rm.daemon.operations.views.structs import Struct, Views
from haizea_rm.daemon.services.plugin_calls import PluginCalls
from haizea_rm.formats.requests.booking import Booking, only, parse_booking, parse_maintenance
from haizea_rm.formats.values.basic import parse_text
from haizea_rm.model.errors import ConflictError, ForbiddenError, InputError
from haizea_rm.model.messages.events import Heal, Submit, SubmitSeries
from haizea_rm.model.messages.verdict import Verdict
from haizea_rm.model.request import LeaseType, Request
from haizea_rm.store.tables.users import User

log = logging.getLogger(__name__)

_POSITIONAL = ("start", "duration", "preemptible", "numnodes", "cpu", "mem", "vmimage", "vmimagesize")


class BookingOperations:
    def __init__(
        self,
        engine: Engine,
        lookup: Lookup,
        recorder: Recorder,
        views: Views,
        plugins: PluginCalls,
        zone: tzinfo,
        amend: Callable[[Request], Request],
        ids_checked: Callable[[], Awaitable[None]],
    ) -> None:
        """`amend` is the driver's. `ids_checked` returns once no new id can be one that a host has seen."""
        self._engine = engine
        self._lookup = lookup
        self._recorder = recorder
        self._views = views
        self._plugins = plugins
        self._zone = zone
        self._amend = amend
        self._ids_checked = ids_checked

    async def create_lease(self, caller: User, *arguments: object, quota: UserQuota) -> int:
        """create_lease(request), or (start, duration, preemptible, numnodes, cpu, mem, vmimage, vmimagesize)

        Books a lease, and returns its id once it is on disk; of a series, the first id. A request needs
        start ("now", "best_effort" or a time) and duration or end. The manual's API reference lists its
        other keys, such as numnodes, cpu, mem and vmimage. Fault 409 says why it does not fit, and fault
        403 which quota it would pass or which admission rule refuses it.
        """
        if len(arguments) == 1:
            if isinstance(arguments[0], str) and arguments[0].lstrip().startswith("<"):
                raise InputError("request: a <lease> document goes to /1.0: add that to the URL")
            fields = parse_struct("request", arguments[0])
        else:
            fields = dict(zip(_POSITIONAL, arguments, strict=True))
        await self._ids_checked()
        # Before the request is checked: by the time of a retry, its start may have passed.
        if first_id := self._earlier_try(caller, fields):
            return first_id
        now, refusal = self._engine.now(), ""
        booking = self._booking(caller, fields, now, quota)
        if self._plugins.judge_requests:
            with self._plugins.followed_up():
                booking, refusal = await self._advised(caller, fields, booking, quota)
            if first_id := self._earlier_try(caller, fields):
                return first_id
            now = self._engine.now()
        if refusal:
            log.info("refused a request (%s): %s", booking.requests[0].type, refusal)
            raise ForbiddenError(refusal)
        quota.check_booking(booking.requests, now)
        return self._book(caller, booking, now)

    async def check_lease(self, caller: User, request: object, *, quota: UserQuota) -> Struct:
        """check_lease(request)

        Whether create_lease would accept the request, quotas and plugins included, as {fits, reason,
        blockers, alternatives, note, starts_at, occurrences}. Books nothing.
        """
        now, fields = self._engine.now(), parse_struct("request", request)
        booking = self._booking(caller, fields, now, quota)
        if self._plugins.judge_requests:
            booking, objection = await self._advised(caller, fields, booking, quota)
            now = self._engine.now()
            if objection:
                return self._answer(booking, Verdict(False, objection), now)
        try:
            quota.check_booking(booking.requests, now)
        except ForbiddenError as refusal:
            return self._answer(booking, Verdict(False, str(refusal)), now)
        return self._check(booking, now)

    def create_maintenance(self, caller: User, window: object) -> int:
        """create_maintenance({hosts, start, duration or end, repeat, name})

        Keeps those hosts, or "all", free of VMs for that time, and returns the id of a lease of type MT; of a
        series, the first id. Windows may overlap. Promises move to other hosts; if some cannot, fault 409
        names them and nothing changes. For operators.
        """
        now = self._engine.now()
        return self._book(caller, self._maintenance(caller, window, now), now)

    def check_maintenance(self, caller: User, window: object) -> Struct:
        """check_maintenance({hosts, start, duration or end, repeat, name})

        Whether create_maintenance would accept it, as check_lease answers. For operators.
        """
        now = self._engine.now()
        return self._check(self._maintenance(caller, window, now), now)

    def get_plugins(self, caller: User) -> Struct:
        """get_plugins()

        The site's plugins, as {folder, plugins: [{name, kind, file, description, arguments, uses}], failures:
        [{file, error}]}. Each of `uses` is {args, weight}; only operators see the args.
        """
        return self._plugins.catalogue.listing(with_args=caller.admin)

    async def _advised(
        self, caller: User, fields: dict[str, object], booking: Booking, quota: UserQuota
    ) -> tuple[Booking, str]:
        def parse_again() -> Booking:
            return self._booking(caller, fields, self._engine.now(), quota)

        booking, refusal = await self._plugins.advised(booking, parse_again)
        requests = tuple(map(quota.with_limits, booking.requests))  # a reload may have changed them
        return booking._replace(requests=requests), refusal

    def _booking(self, caller: User, fields: dict[str, object], now: int, quota: UserQuota) -> Booking:
        def amend(request: Request) -> Request:
            return self._amend(quota.with_limits(request._replace(owner=caller.name)))

        booking = parse_booking(fields, now, self._zone, amend)
        request = booking.requests[0]
        if self._plugins.judge_requests:  # they have a say in the earliest start
            return booking
        # Found here, since quotas depend on when it is.
        if booking.earliest and (start := self._engine.scheduler.earliest_start(request, now)) is not None:
            return Booking((request._replace(start=start),))
        return booking

    def _maintenance(self, caller: User, window: object, now: int) -> Booking:
        fields = parse_struct("maintenance", window)
        return parse_maintenance(fields, now, self._zone, self._lookup.hosts_or_all, caller.name)

    def _check(self, booking: Booking, now: int) -> Struct:
        scheduler, requests = self._engine.scheduler, booking.requests
        verdict = (
            scheduler.check_series(requests, now) if booking.repeats else scheduler.check(requests[0], now)
        )
        return self._answer(booking, verdict, now)

    def _book(self, caller: User, booking: Booking, now: int) -> int:
        if self._engine.scheduler.wants_healing:
            self._engine.apply(Heal(), now=now)
        lease_id, first = self._engine.next_id(), booking.requests[0]
        try:
            if booking.repeats:
                self._recorder.apply(
                    caller, lease_id, SeriesChange.BOOKED, now, SubmitSeries(lease_id, booking.requests)
                )
            else:
                self._recorder.apply(
                    caller, lease_id, "booked", now, Submit(lease_id, first, booking.earliest)
                )
        except ConflictError as refusal:
            log.info("refused a request (%s): %s", first.type, refusal)
            raise
        return lease_id

    def _answer(self, booking: Booking, verdict: Verdict, now: int) -> Struct:
        first = booking.requests[0]
        start = first.start if verdict.fits else None
        if verdict.fits and first.type in (LeaseType.IMMEDIATE, LeaseType.DEADLINE):
            start = self._engine.scheduler.earliest_start(first, now)
        series = [request.start for request in booking.requests if booking.repeats]
        return self._views.verdict(verdict, first.note, start, series)

    def _earlier_try(self, caller: User, fields: dict[str, object]) -> int | None:
        for request_id in only(fields, "request_id").values():
            with suppress(InputError):  # parse_booking reports it, with the field's name
                return self._engine.store.find_request(caller.name, parse_text(request_id))
        return None
