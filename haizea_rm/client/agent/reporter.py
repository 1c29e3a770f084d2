"""The agent's loop."""

import time
from collections.abc import Callable

from haizea_rm.client.agent.meter import Meter
from haizea_rm.client.agent.policy import Allowance
from haizea_rm.client.calls import Calls
from haizea_rm.client.errors import UnreachableError
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.resources import CORE, Resources

CPU_STEP = CORE // 4
MEM_STEP = 128
FIRST_READING = 1  # seconds


class Reporter:
    """Each report offers all that is lent under one of two ids, and rescinds the other.

    So nothing is lent twice or left behind, whichever of the agent and the daemon restarts.
    """

    def __init__(self, daemon: Calls, host: str, meter: Meter, say: Callable[[str], None]) -> None:
        self._daemon = daemon
        self._host = host
        self._meter = meter
        self._say = say
        self._ids = ["agent-a", "agent-b"]
        self._news = ""

    def run(self, keep: Resources, every: float) -> None:
        """Until it is interrupted, or the daemon refuses it."""
        cpu, mem = Allowance(keep.cpu, CPU_STEP), Allowance(keep.mem, MEM_STEP)
        time.sleep(FIRST_READING)
        while True:
            idle = self._meter.idle()
            self._offer(Resources(cpu.after(idle.cpu), mem.after(idle.mem)))
            time.sleep(every)

    def take_all_back(self) -> None:
        try:
            self._daemon.report_host(self._host, rescind=self._ids)
        except (UnreachableError, UnavailableError) as error:
            self._say(f"The daemon is not told, and will go by this host's silence: {error}")
        else:
            self._say(f"{self._host} has taken everything back.")

    def _offer(self, lent: Resources) -> None:
        (new, old), total = self._ids, self._meter.total
        try:
            self._daemon.report_host(
                self._host, total=_amounts(total), offers={new: _amounts(lent)}, rescind=[old]
            )
        except (UnreachableError, UnavailableError) as error:
            news = f"Will keep trying: {error}"
        else:
            self._ids.reverse()
            news = f"{self._host} lends {lent} of {total}."
        if news != self._news:
            self._say(news)
        self._news = news


def _amounts(size: Resources) -> dict[str, float]:
    return {"cpu": size.cores, "mem": size.mem}
