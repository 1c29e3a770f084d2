"""The rules hold in the operations themselves, with no transport in front of them."""

import pytest

from haizea_rm.daemon.operations.access import Guarded, authorize
from haizea_rm.model.errors import ForbiddenError
from haizea_rm.store.tables.users import User

ANA, BEN, AGENT = User("ana", admin=False), User("ben", admin=False), User("lab", admin=False, host="h1")


def test_an_agent_may_do_nothing_but_report_for_its_own_host(site):
    for operation in vars(site.operations).values():
        with pytest.raises(ForbiddenError, match="lab's token may only report for host h1"):
            operation(AGENT, "h2")
    for name in "view_pages", "read_feed", "read_metrics", "system.listMethods":
        with pytest.raises(ForbiddenError, match="may only report"):
            authorize(AGENT, name)


@pytest.mark.parametrize(
    "name", ["update_lease", "confirm_lease", "cancel_lease", "cancel_series", "notify_event"]
)
def test_only_its_owner_changes_a_lease(site, name):
    site.caller = ANA
    site.book("10:00", repeat="FREQ=DAILY;COUNT=2")
    with pytest.raises(ForbiddenError, match="lease 1 is not ben's"):
        getattr(site.operations, name)(BEN, 1)


def test_what_only_operators_may_do(site):
    for name in "create_maintenance", "check_maintenance", "set_host_state", "discard_vm", "report_host":
        with pytest.raises(ForbiddenError, match="only an operator may"):
            getattr(site.operations, name)(ANA, "h1")


def test_an_operation_cannot_be_served_without_its_declaration(site):
    def reboot_host(caller): ...

    def create_lease(caller): ...

    with pytest.raises(TypeError, match="reboot_host is not declared"):
        Guarded(None, reboot_host)
    with pytest.raises(TypeError, match="create_lease must take `quota`"):
        Guarded(None, create_lease)
    with pytest.raises(TypeError, match="reboot_host is not Guarded"):
        site.operations.reboot_host = reboot_host
