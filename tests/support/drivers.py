"""A driver that records its calls, and fails or hangs on demand."""

from twisted.internet.defer import Deferred

from haizea_rm.drivers.interface import DriverError


class ScriptedDriver:
    def __init__(self, clock, inner=None):
        self.calls = []  # (time, kind, lease id, VM id)
        self.failing = set()  # (kind, VM id)
        self.hanging = set()  # kinds
        self.held = []  # a Deferred for each call that hangs
        self._clock = clock
        self._inner = inner

    def times(self, kind, lease_id):
        return [time for time, *call, _ in self.calls if call == [kind, lease_id]]

    def __getattr__(self, kind):
        async def call(guest):
            self.calls.append((self._clock.seconds(), kind, guest.lease_id, guest.vm_id))
            if (kind, guest.vm_id) in self.failing:
                raise DriverError("no luck")
            if kind in self.hanging:
                self.held.append(Deferred())
                await self.held[-1]
            if self._inner:
                await getattr(self._inner, kind)(guest)

        return call
