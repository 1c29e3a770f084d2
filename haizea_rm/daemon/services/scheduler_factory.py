"""Making a daemon's scheduler from its configuration."""

from collections.abc import Sequence

from haizea_rm.daemon.accounting.legacy import LegacyScheduler
from haizea_rm.daemon.accounting.usage import Calendar, Unit
from haizea_rm.formats.config.file import Config
from haizea_rm.formats.legacy.admission import Admission
from haizea_rm.formats.legacy.probes import Probes
from haizea_rm.formats.values.times import format_time
from haizea_rm.model.hosts import Host
from haizea_rm.model.lease import Lease
from haizea_rm.scheduler.core import Scheduler


def new_scheduler(
    config: Config, probes: Probes | None, hosts: Sequence[Host], leases: Sequence[Lease]
) -> Scheduler:
    """The plain one, unless an old Haizea site's configuration has probes or rules of admission."""
    weeks = Calendar(Unit.WEEK, config.timezone)

    def show_time(seconds: int) -> str:
        return format_time(seconds, config.timezone)

    def week_of(time: int) -> tuple[int, int]:
        return weeks.period(time)[:2]

    if probes or config.admission != Admission():
        return LegacyScheduler(config, probes, hosts, leases, show_time, week_of)
    return Scheduler(hosts, config.policy, config.overheads, show_time, leases, config.imaging, week_of)
