"""Ending a replay before all its leases have."""

from collections.abc import Sequence

from haizea_rm.formats.values.simulation import Stop
from haizea_rm.model.request import LeaseType, Request
from haizea_rm.model.workload import Job


class Finish:
    def __init__(self, stop: Stop | int, jobs: Sequence[Job]) -> None:
        arrivals = [job.arrival for job in jobs if job.request.type is LeaseType.BEST_EFFORT]
        self._awaited = len(arrivals) if stop is Stop.BEST_EFFORT_DONE else None
        self.time = stop if isinstance(stop, int) else None  # the last instant to replay, once it is known
        if stop is Stop.BEST_EFFORT_SUBMITTED or self._awaited == 0:
            self.time = max(arrivals, default=0)

    def note_end(self, request: Request, now: int) -> None:
        if self._awaited and request.type is LeaseType.BEST_EFFORT:
            self._awaited -= 1
            if not self._awaited:
                self.time = now
