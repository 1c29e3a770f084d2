"""Looking at hosts, setting their state, and discarding what is set aside on them."""

from collections.abc import Iterator

from haizea_rm.daemon.operations.access import require_operator
from haizea_rm.daemon.operations.arguments import parse_host_change, parse_id, parse_name
from haizea_rm.daemon.operations.base import BaseOperations
from haizea_rm.daemon.operations.views.structs import Struct
from haizea_rm.store.store import Change
from haizea_rm.store.tables.users import User


class HostOperations(BaseOperations):
    def get_hosts(self, caller: User) -> Iterator[Struct]:
        """get_hosts()

        Every host, as {id, name, state, reason, marked, answers, silent_since, cpu, mem, resources, tags,
        capacity}: what it has, not what is free. One that fails its checks is down and does not answer,
        whatever state an operator has marked it with.
        """
        return (self._views.host(host, caller.admin) for host in list(self._engine.scheduler.hosts.values()))

    def get_host(self, caller: User, name: object) -> Struct:
        """get_host(name)

        The host as in get_hosts, with its history and, for operators, what is set aside on it.
        """
        [host] = self._hosts([parse_name(name)])
        history = self._views.history(self._store.history("host", host.id))
        set_aside = [each for each in self._set_aside(caller) if each["host"] == host.name]
        return self._views.host(host, caller.admin) | {"history": history, "set_aside": set_aside}

    def set_host_state(self, caller: User, name: object, state: object, reason: object = None) -> Struct:
        """set_host_state(name, state, reason)

        Marks a host "up", "draining" or "down", and returns {moved, at_risk, lost}: the ids of the promises
        that went to other hosts, of those for which there are none, and of the leases that lose VMs.
        For operators.
        """
        require_operator(caller, "set a host's state")
        new_state, why = parse_host_change(state, reason)
        [host] = self._hosts([parse_name(name)])
        what = f"set {new_state}: {why}" if why else f"set {new_state}"
        with self._store.recording(Change("host", host.id, self._engine.now(), caller.name, what)):
            change = self._services.set_host_state(host.name, new_state, why, caller.name)
        return change._asdict()

    async def discard_vm(self, caller: User, name: object, lease_id: object, vm_id: object) -> int:
        """discard_vm(host, lease_id, vm_id)

        Destroys a VM that is set aside on a host, with its disk. For operators. Returns 0.
        """
        require_operator(caller, "discard a VM")
        [host] = self._hosts([parse_name(name)])
        lease, vm = parse_id("lease_id", lease_id), parse_id("vm_id", vm_id)
        await self._services.discard(host.name, lease, vm)
        what = f"discarded VM {vm} of lease {lease}, which was set aside"
        with self._store.recording(Change("host", host.id, self._engine.now(), caller.name, what)):
            self._store.save([])
        return 0
