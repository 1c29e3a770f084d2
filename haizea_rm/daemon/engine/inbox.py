"""What the driver and the surveys have reported, until it is on disk."""

from haizea_rm.model.messages.events import Report, RoomFound, Sighting, VmEnded


class Inbox:
    """It also keeps what the scheduler does not store, so that a rebuilt one can be told again."""

    def __init__(self) -> None:
        self._waiting: list[Report | VmEnded] = []
        self._unseen: dict[int, int] = {}  # by host id: since when
        self._rooms: dict[int, RoomFound] = {}  # by host id

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def __contains__(self, event: object) -> bool:
        return any(event is report for report in self._waiting)

    def add(self, report: Report | VmEnded) -> bool:
        """False if it is no news."""
        if isinstance(report, Sighting):
            report.apply_to(self._unseen)
        elif isinstance(report, RoomFound):
            if report == self._rooms.get(report.host_id, RoomFound(report.host_id)):
                return False
            self._rooms[report.host_id] = report
        self._waiting.append(report)
        return True

    def waiting(self) -> list[Report | VmEnded]:
        return self._waiting[:]

    def remove(self, report: Report | VmEnded) -> None:
        self._waiting.remove(report)

    def remove_first(self, count: int) -> None:
        del self._waiting[:count]

    def rooms(self) -> list[RoomFound]:
        return list(self._rooms.values())

    def repeat_sightings(self) -> None:
        """Ahead of the rest, which the scheduler judges by them."""
        self._waiting[:0] = [Sighting(*item) for item in self._unseen.items()]

    def step_clock(self, seconds: int) -> None:
        self._unseen = {host_id: since + seconds for host_id, since in self._unseen.items()}
