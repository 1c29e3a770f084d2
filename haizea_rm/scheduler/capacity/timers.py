"""When each lease next needs attention."""

from heapq import heapify, heappop, heappush


class Timers:
    def __init__(self) -> None:
        self._times: dict[int, int] = {}
        self._heap: list[tuple[int, int]] = []  # entries that disagree with `_times` are stale

    def set(self, lease_id: int, time: int | None) -> None:
        if time is None:
            self._times.pop(lease_id, None)
        elif self._times.get(lease_id) != time:
            self._times[lease_id] = time
            heappush(self._heap, (time, lease_id))
            # Stale entries cannot fill the memory, and a rebuild is rare enough to cost little per timer.
            if len(self._heap) > 2 * len(self._times) + 1000:
                self._heap = [(time, lease_id) for lease_id, time in self._times.items()]
                heapify(self._heap)

    def get(self, lease_id: int) -> int | None:
        return self._times.get(lease_id)

    def first(self) -> int | None:
        heap = self._heap
        while heap:
            time, lease_id = heap[0]
            if self._times.get(lease_id) == time:
                return time
            heappop(heap)
        return None

    def any_due(self, now: int) -> bool:
        """True may be wrong, for a timer that has been changed."""
        return bool(self._heap) and self._heap[0][0] <= now

    def pop_due(self, now: int) -> list[int]:
        due = []
        while (time := self.first()) is not None and time <= now:
            lease_id = heappop(self._heap)[1]
            del self._times[lease_id]
            due.append(lease_id)
        return due
