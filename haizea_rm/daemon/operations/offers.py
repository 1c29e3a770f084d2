"""Hearing from hosts that lend, and the accounts of all hosts."""

from haizea_rm.daemon.operations.access import require_reporter
from haizea_rm.daemon.operations.arguments import parse_name
from haizea_rm.daemon.operations.base import BaseOperations
from haizea_rm.daemon.operations.views.host_accounts import site_status
from haizea_rm.daemon.operations.views.structs import Struct
from haizea_rm.formats.requests.host_report import HostReport
from haizea_rm.formats.schema import validate
from haizea_rm.store.tables.users import User


class OfferOperations(BaseOperations):
    def report_host(self, caller: User, name: object, report: object) -> int:
        """report_host(name, {total, offers: [{id, resources}], rescind: [id]})

        Says that a host with `capacity: offered` is alive, how large it is, what more it lends and which
        offers it takes back. Amounts are {cpu, mem, ...}; every key is optional. For the host's agent
        and operators. Returns 0.
        """
        require_reporter(caller, host_name := parse_name(name))
        [host] = self._hosts([host_name])
        self._services.lenders.report(
            host, validate(HostReport, {} if report is None else report), caller.name
        )
        return 0

    def get_status(self, caller: User) -> Struct:
        """get_status()

        {nodes: [{hostname, agent_id, capacity, state, is_active, num_offers, resources, shortage}],
        num_offers, resources, shortage, set_aside}. Each resource has running, offered, free and unavailable,
        which add up to its total. The site's resources are the sums over active hosts. For operators,
        set_aside is [{host, lease, vm, what, discardable}]: VMs and disks that the state does not know.
        """
        accounts = site_status(self._engine.scheduler, self._services.lenders.settled(), self._engine.now())
        return accounts | {"set_aside": self._set_aside(caller)}
