"""Compares the accounts of the daemon, the clients and the hosts. Each check yields the faults it finds."""

import shutil
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from haizea_rm.formats.config import load_config
from haizea_rm.model.lease import Lease
from haizea_rm.model.states import UNDER_WAY, State
from haizea_rm.scheduler.core import Scheduler
from haizea_rm.scheduler.invariants import broken_invariants
from haizea_rm.store.opening import open_state
from haizea_rm.store.store import Search, Store
from tests.crash.clients import HOUR, Terms
from tests.crash.hosts import whereabouts

LONGEST_ACTION = 60  # seconds, restarts included
_TOO_LATE = ("its VMs did not start before its end", "its time passed before it could start")
_KEYS = ["id", "owner", "name", "duration_req", "numnodes", "starts_at", "state"]


class Stored(NamedTuple):
    leases: list[Lease]  # finished ones too
    scheduler: Scheduler


def read_stored(config_path):
    """From a copy, so that the next daemon finds the files as the killed one left them."""
    config = load_config(config_path)
    with TemporaryDirectory() as folder:
        for file in config.state.parent.glob(f"{config.state.name}*"):
            shutil.copy(file, folder)
        with open_state(Path(folder, config.state.name)) as connection:
            store = Store(connection)
            hosts, live = store.hosts(present=True), store.load()
            scheduler = Scheduler(hosts, config.policy, config.overheads, str, live, config.imaging)
            return Stored(store.find(Search(finished=True), {}), scheduler)


def after_kill(stored, clients, report):
    for client in clients:
        found = {
            lease.id: _stored_terms(lease) for lease in stored.leases if lease.request.owner == client.name
        }
        _settle_doubt(client, found)
        yield from _differences(client.known, found, "in the store")
    yield from broken_invariants(stored.scheduler)
    yield from report.faults
    yield from _misplaced_vms(stored.scheduler, report.guests)
    for lease in stored.leases:
        # These hosts never fail, so only the time without a daemon may cost a lease anything.
        failed = lease.state is State.FAIL and not lease.reason.startswith(_TOO_LATE)
        if failed or lease.failures or "crashed" in lease.reason:
            yield f"lease {lease.id} was set back: {lease.reason}"
        if lease.action and time.time() - lease.since > LONGEST_ACTION:
            yield f"lease {lease.id} is stuck in its {lease.action}"


def after_restart(rpc, clients, after_id):
    """What clients are now told about the leases after that id."""
    leases = []
    while page := rpc.get_leases(
        {"finished": True, "after_id": leases[-1]["id"] if leases else after_id, "limit": 5000, "keys": _KEYS}
    ):
        leases += page
    for client in clients:
        known = {lease_id: terms for lease_id, terms in client.known.items() if lease_id > after_id}
        # A cancelled lease shows no start.
        known = {
            key: terms._replace(start=None) if terms.cancelled else terms for key, terms in known.items()
        }
        found = {lease["id"]: _shown_terms(lease) for lease in leases if lease["owner"] == client.name}
        yield from _differences(known, found, "after the restart")


def _settle_doubt(client, found):
    """A change without an answer may have been made or not, but whole."""
    if change := client.unanswered:
        lease_id = change.lease_id or next((key for key in found if found[key] == change.terms), None)
        if found.get(lease_id) == change.terms:
            client.found_made(lease_id)


def _differences(known, found, where):
    """An id that was used again shows here too, as one of its two leases is missing."""
    for lease_id in sorted(known.keys() | found.keys()):
        if lease_id not in known:
            yield f"lease {lease_id} is {where}, but nobody was given it: {found[lease_id]}"
        elif known[lease_id] != found.get(lease_id):
            yield f"lease {lease_id} is {found.get(lease_id)} {where}, but should be {known[lease_id]}"


def _misplaced_vms(scheduler, guests):
    """Every action is on disk before it is sent, so this holds at any moment, with commands under way too."""
    names = {host.id: host.name for host in scheduler.hosts.values()}
    places = {}
    for lease in scheduler.leases.values():
        for vm in lease.vms + lease.leaving:
            places[lease.id, vm.id] = names[vm.host], names.get(vm.source)
        for vm in () if lease.action else lease.vms:
            guest = guests.get((lease.id, vm.id))
            if (guest and guest[:2]) != (names[vm.host], lease.state in UNDER_WAY):
                where = f"{lease.state.label} on {names[vm.host]}"
                yield f"lease {lease.id} is {where}, but its VM {vm.id} is {whereabouts(guest)}"
    for (lease_id, vm_id), guest in guests.items():
        if guest.host not in places.get((lease_id, vm_id), ()):
            yield f"VM {vm_id} of lease {lease_id} is an orphan, {whereabouts(guest)}"


def _stored_terms(lease):
    request = lease.request
    cancelled = lease.state is State.CANCELLED
    return Terms(request.name, request.duration, request.numnodes, _distant(request.start), cancelled)


def _shown_terms(lease):
    start = lease["starts_at"] and int(datetime.fromisoformat(lease["starts_at"]).timestamp())
    cancelled = lease["state"] == State.CANCELLED
    return Terms(lease["name"], int(lease["duration_req"]), lease["numnodes"], _distant(start), cancelled)


def _distant(start):
    return start if start and start > time.time() + HOUR else None
