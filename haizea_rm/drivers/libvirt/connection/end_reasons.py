"""Why a VM has ended. libvirt reports a guest that its host shut down as one that powered itself off."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import libvirt

LONGEST_SHUTDOWN = 600  # seconds for which a press of the power button explains a power-off
LAST_STEPS = 20  # seconds from the end of a host's last guest until its libvirt has stopped too


class End(NamedTuple):
    cause: str  # empty if the guest powered itself off
    interrupted: bool = False  # by its host


POWERED_OFF = End("")
SHUT_DOWN = End("its host shut it down", interrupted=True)
DESTROYED = End("it was ended on its host", interrupted=True)
SAVED = End("it was saved by its host", interrupted=True)

_WARNINGS = {
    (libvirt.VIR_DOMAIN_EVENT_SHUTDOWN, libvirt.VIR_DOMAIN_EVENT_SHUTDOWN_HOST): DESTROYED,
    (libvirt.VIR_DOMAIN_EVENT_CRASHED, libvirt.VIR_DOMAIN_EVENT_CRASHED_PANICKED): End("its kernel panicked"),
}
_STOPS = {
    libvirt.VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN: POWERED_OFF,
    libvirt.VIR_DOMAIN_EVENT_STOPPED_DESTROYED: DESTROYED,
    libvirt.VIR_DOMAIN_EVENT_STOPPED_SAVED: SAVED,
    libvirt.VIR_DOMAIN_EVENT_STOPPED_CRASHED: End("it crashed"),
    libvirt.VIR_DOMAIN_EVENT_STOPPED_FAILED: End("its QEMU process died"),
}


@dataclass(slots=True)
class Signs:
    """What has been heard of one running VM."""

    warning: End | None = None
    pressed: float | None = None  # when its power button was, unless it has rebooted since
    resumed: float | None = None  # when it was last let run after a full disk
    listed: bool = False  # libvirt-guests is going to stop it

    def on_monitor_event(self, name: str) -> None:
        self.pressed = time.monotonic() if name == "POWERDOWN" else None

    def on_lifecycle_event(self, event: int, detail: int) -> End | None:
        """Its end, if this is one."""
        self.warning = self.warning or _WARNINGS.get((event, detail))
        if event != libvirt.VIR_DOMAIN_EVENT_STOPPED or detail not in _STOPS:
            return None
        end = self.warning or _STOPS[detail]
        asked = self.pressed is not None and time.monotonic() < self.pressed + LONGEST_SHUTDOWN
        return SHUT_DOWN if asked and end == POWERED_OFF else end


def is_shutting_down(last_stop: float | None, specs: Iterable[Signs]) -> bool:
    """Of a host where libvirt-guests last stopped a guest then. That may have been by hand: it ends."""
    patience = LONGEST_SHUTDOWN if any(signs.listed for signs in specs) else LAST_STEPS
    return last_stop is not None and time.monotonic() < last_stop + patience
