import time

import libvirt
import pytest

from haizea_rm.drivers.libvirt.connection.end_reasons import POWERED_OFF, SHUT_DOWN, Signs, is_shutting_down

STOPPED = libvirt.VIR_DOMAIN_EVENT_STOPPED, libvirt.VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN


@pytest.mark.parametrize(
    ("events", "seconds", "end"),
    [
        (["POWERDOWN"], 300, SHUT_DOWN),
        (["POWERDOWN"], 3600, POWERED_OFF),
        (["POWERDOWN", "RESET"], 1, POWERED_OFF),
    ],
)
def test_the_power_button_explains_only_a_power_off_that_follows_from_it(events, seconds, end):
    signs = Signs()
    for name in events:
        signs.on_monitor_event(name)
    signs.pressed = signs.pressed and signs.pressed - seconds
    assert signs.on_lifecycle_event(*STOPPED) == end


def test_a_host_is_shutting_down_until_its_listed_guests_have_ended_but_not_for_ever():
    now = time.monotonic()
    assert not is_shutting_down(None, [Signs()])
    assert is_shutting_down(now, [])
    assert not is_shutting_down(now - 100, [Signs()])
    assert is_shutting_down(now - 100, [Signs(), Signs(listed=True)])
    assert not is_shutting_down(now - 3600, [Signs(listed=True)])
