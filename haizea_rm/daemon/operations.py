"""Everything that a client can ask of the daemon, once. Each docstring is the method's help text."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from datetime import tzinfo
from itertools import accumulate, starmap

from haizea_rm.daemon.access import controls, require_control, require_operator
from haizea_rm.daemon.arguments import parse_host_change, parse_id, parse_name, parse_search, parse_struct
from haizea_rm.daemon.pool import Pool
from haizea_rm.daemon.views import Struct, Views
from haizea_rm.formats.request import parse_request
from haizea_rm.formats.values import parse_text
from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.model.events import Cancel, Submit, VmEnded
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.model.request import Request
from haizea_rm.model.states import State
from haizea_rm.store.store import Change
from haizea_rm.store.users import User

log = logging.getLogger(__name__)

MAX_LISTED_LEASES = 20_000
MAX_LISTED_VMS = 200_000  # above what one lease may have, so that a page is never empty for this

_TOO_MANY = MAX_LISTED_LEASES + 1
_POSITIONAL = ("start", "duration", "preemptible", "numnodes", "cpu", "mem", "vmimage", "vmimagesize")


class Operations:
    """Arguments come unchecked from the client. A method that raises a HaizeaError has changed nothing.

    `caller` has signed in. Each method checks its own access rule, whichever way the call came.
    A listing is an iterator, so that a long one can be turned into an answer between other work.
    """

    def __init__(self, pool: Pool, zone: tzinfo) -> None:
        self._pool = pool
        self._engine = engine = pool.engine
        self._store = engine.store
        self._zone = zone
        self._views = Views(zone, engine.hosts, pool.driver.address)

    def test_func(self, caller: User) -> int:
        """test_func()

        Does nothing, and returns 0.
        """
        return 0

    def whoami(self, caller: User) -> Struct:
        """whoami()

        The caller, as {name, admin}. Where nobody signs in, the name is empty and admin is true.
        """
        return {"name": caller.name, "admin": caller.admin}

    def create_lease(self, caller: User, *arguments: object) -> int:
        """create_lease(request), or (start, duration, preemptible, numnodes, cpu, mem, vmimage, vmimagesize)

        Books a lease, and returns its id once it is on disk. A request needs start ("now", "best_effort"
        or a time) and duration. Its other keys are numnodes, cpu, mem, vmimage, vmimagesize, resources,
        tags, roles, name, preemptible, on_preempt, request_id, disk, keep_disk, ssh_key and user_data.
        Fault 409 says why it does not fit.
        """
        if len(arguments) == 1:
            fields = parse_struct("request", arguments[0])
        else:
            fields = dict(zip(_POSITIONAL, arguments, strict=True))
        # Before the request is checked: by the time of a retry, its start may have passed.
        if first_id := self._earlier_try(caller, fields):
            return first_id
        request = self._request(caller, fields, self._engine.now())
        event = Submit(self._engine.next_id(), request)
        try:
            self._apply(caller, event, "booked")
        except ConflictError as refusal:
            log.info("refused a request (%s): %s", request.type, refusal)
            raise
        return event.lease_id

    def check_lease(self, caller: User, request: object) -> Struct:
        """check_lease(request)

        Whether create_lease would accept the request, as {fits, reason, blockers, alternatives, note}.
        Books nothing.
        """
        now = self._engine.now()
        checked = self._request(caller, parse_struct("request", request), now)
        return self._views.verdict(self._engine.scheduler.check(checked, now)) | {"note": checked.note}

    def cancel_lease(self, caller: User, lease_id: object) -> int:
        """cancel_lease(lease_id)

        Ends a lease in any unfinished state, and returns 0; also for one that is cancelled already.
        For its owner and operators.
        """
        lease = self._lease(lease_id)
        require_control(caller, lease)
        if lease.state is not State.CANCELLED:
            _require_unfinished(lease)
            self._apply(caller, Cancel(lease.id), "cancelled")
        return 0

    def notify_event(self, caller: User, lease_id: object, enactment_id: object, event: object) -> int:
        """notify_event(lease_id, enactment_id, event)

        Event 0: the VM whose id is enactment_id has ended; with 0, "" or nil, all have. The lease is
        Done when all have. Returns 0. For its owner and operators.
        """
        vm_id = 0 if enactment_id in (None, "") else parse_id("enactment_id", enactment_id)
        if parse_id("event", event) != 0:
            raise InputError("event: the only one is 0, which says that VMs have ended")
        lease = self._lease(lease_id)
        require_control(caller, lease)
        if not 0 <= vm_id <= lease.request.numnodes:
            raise NotFoundError(f"lease {lease.id} has no VM {vm_id}")
        if lease.state is not State.DONE:
            _require_unfinished(lease)
            self._apply(caller, VmEnded(lease.id, vm_id or None), f"ended VM {vm_id}" if vm_id else "ended")
        return 0

    def get_lease(self, caller: User, lease_id: object) -> Struct:
        """get_lease(lease_id)

        The lease, finished or not, with its history. Its ssh_key and user_data are nil, except for its
        owner and operators.
        """
        lease = self._lease(lease_id)
        private = controls(caller, lease)
        return next(self._show([lease])) | {
            "ssh_key": lease.request.ssh_key if private else None,
            "user_data": lease.request.user_data if private else None,
            "history": self._views.history(self._store.history("lease", lease.id)),
        }

    def get_leases(self, caller: User, wanted: object = None) -> Iterator[Struct]:
        """get_leases(), or get_leases({state, type, owner, finished, after_id, limit})

        The unfinished leases, by id; with finished: true, history too. To page, give a limit, and pass
        the last id seen as after_id until a page is empty.
        """
        search = parse_search({} if wanted is None else wanted)
        bounded = search._replace(limit=min(search.limit or _TOO_MANY, _TOO_MANY))
        found = self._store.find(bounded, self._engine.scheduler.leases)
        sizes = list(accumulate(lease.request.numnodes for lease in found[:MAX_LISTED_LEASES]))
        page = found[: bisect_right(sizes, MAX_LISTED_VMS)]
        if len(page) < len(found) and search.limit is None:
            raise InputError(
                f"more than {MAX_LISTED_LEASES} leases or {MAX_LISTED_VMS} VMs match. "
                "Use paging: get_leases({after_id, limit})"
            )
        return self._show(page)

    def get_queue(self, caller: User) -> Iterator[Struct]:
        """get_queue()

        The best-effort leases that wait, in queue order.
        """
        return self._show(self._engine.scheduler.queue())

    def get_hosts(self, caller: User) -> Iterator[Struct]:
        """get_hosts()

        Every host, as {id, name, state, reason, cpu, mem, resources, tags}: what it has, not what is free.
        """
        return map(self._views.host, list(self._engine.scheduler.hosts.values()))

    def get_host(self, caller: User, name: object) -> Struct:
        """get_host(name)

        The host as in get_hosts, with its history.
        """
        host = self._host(name)
        return self._views.host(host) | {"history": self._views.history(self._store.history("host", host.id))}

    def set_host_state(self, caller: User, name: object, state: object, reason: object = None) -> Struct:
        """set_host_state(name, state, reason)

        Marks a host "up", "draining" or "down", and returns {moved, at_risk}: the ids of the promises
        that went to other hosts, and of those for which there are none. For operators.
        """
        require_operator(caller, "set a host's state")
        new_state, why = parse_host_change(state, reason)
        host = self._host(name)
        what = f"set {new_state}: {why}" if why else f"set {new_state}"
        with self._store.recording(Change("host", host.id, self._engine.now(), caller.name, what)):
            moved, at_risk = self._pool.set_host_state(host.name, new_state, why, caller.name)
        return {"moved": moved, "at_risk": at_risk}

    def _request(self, caller: User, fields: dict[str, object], now: int) -> Request:
        return self._pool.driver.amend(parse_request(fields, now, self._zone)._replace(owner=caller.name))

    def _apply(self, caller: User, event: Submit | Cancel | VmEnded, what: str) -> None:
        with self._store.recording(Change("lease", event.lease_id, self._engine.now(), caller.name, what)):
            self._engine.apply(event, by=caller.name)

    def _host(self, value: object) -> Host:
        name = parse_name(value)
        hosts = {host.name.lower(): host for host in self._engine.scheduler.hosts.values()}
        if name.lower() not in hosts:
            raise NotFoundError(f"there is no host {name!r}")
        return hosts[name.lower()]

    def _earlier_try(self, caller: User, fields: dict[str, object]) -> int | None:
        for key, value in fields.items():
            if str(key).strip().lower() == "request_id":
                with suppress(InputError):  # parse_request reports it, with the field's name
                    return self._store.find_request(caller.name, parse_text(value))
        return None

    def _lease(self, value: object) -> Lease:
        lease_id = parse_id("lease_id", value)
        lease = self._engine.scheduler.leases.get(lease_id) or self._store.get(lease_id)
        if lease is None:
            raise NotFoundError(f"there is no lease {lease_id}")
        return lease

    def _show(self, leases: Iterable[Lease]) -> Iterator[Struct]:
        """As they are now, however much later the structs are made."""
        scheduler = self._engine.scheduler
        forecast, suspendable = scheduler.forecast(self._engine.now()), scheduler.suspendable
        moment = [
            (copy(lease), forecast.slot(lease), forecast.reason(lease), suspendable(lease.request))
            for lease in leases
        ]
        return starmap(self._views.lease, moment)


def _require_unfinished(lease: Lease) -> None:
    if lease.finished:
        raise ConflictError(f"lease {lease.id} has finished already: its state is {lease.state.label}")
