"""The fence before the driver."""

from types import SimpleNamespace

from twisted.internet.defer import Deferred
from twisted.internet.task import Clock

from haizea_rm.daemon.services.fenced_driver import FencedDriver


def test_calls_wait_at_the_fence_in_order_and_never_outlive_the_term():
    made, obstacles, clock = [], ["away"], Clock()

    async def note(*arguments):
        made.extend(arguments)

    inner = SimpleNamespace(start=note, discard=note, close=note)
    driver = FencedDriver(inner, SimpleNamespace(obstacle=lambda: obstacles[-1]), clock).driver
    for number in range(2000):
        Deferred.fromCoroutine((driver.start if number % 2 else driver.discard)(number))
    clock.pump([1] * 3)
    assert made == []
    obstacles.append("")
    clock.advance(1)
    assert made == list(range(2000))
    obstacles.append("taken over")
    Deferred.fromCoroutine(driver.start("late"))
    Deferred.fromCoroutine(driver.close())
    clock.pump([1] * 3)
    assert ("late" in made, clock.getDelayedCalls()) == (False, [])
