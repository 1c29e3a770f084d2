"""What a survey shows of the room that a host really has."""

from collections.abc import Collection, Mapping

from haizea_rm.drivers.interface import Presence, Space, Survey, VmKey
from haizea_rm.model.hosts import Host
from haizea_rm.model.messages.events import RoomFound
from haizea_rm.model.resources import Resources, total_of
from haizea_rm.model.settings.drivers import DISK

# A host's disk is counted in so many steps at least, so that like hosts stay alike and plans stay put.
_STEPS = 64
_MOST_KEPT_FREE = 1024  # MB; a small host keeps a sixteenth of its memory's size


def room_found(
    host: Host, survey: Survey, memory: Mapping[VmKey, int], set_aside: Collection[VmKey]
) -> RoomFound:
    """`memory` is that of each VM that a lease has there."""
    running = [key for key in set_aside if survey.vms.get(key) is Presence.RUNNING]
    whole = Resources(host.capacity.cpu, host.capacity.mem)  # for a VM whose size the driver cannot tell
    strays = total_of(survey.sizes.get(key, whole) for key in running)
    declared, space = dict(host.capacity.extra).get(DISK), survey.space
    if declared is None:
        saved = sum(size for key, size in memory.items() if survey.vms.get(key) is Presence.SAVED)
        return RoomFound(host.id, strays, space and _room_for_saves(host, space, saved))
    step = _step(declared)
    if space is None:
        return RoomFound(host.id, strays, images=_up(sum((survey.images or {}).values()), step))
    room = _spare(host, space) + sum(size for key, size in space.vms.items() if key in memory)
    kept = space.kept + sum(space.vms.get(key, 0) for key in set_aside)
    disk = None if room >= declared else room // step * step
    return RoomFound(host.id, strays, disk, _up(kept, step), _up(space.images, step))


def _room_for_saves(host: Host, space: Space, saved: int) -> int | None:
    """No limit while all its memory could be saved twice over before the next survey."""
    spare, plenty = _spare(host, space), 2 * host.capacity.mem
    if spare >= plenty:
        return None
    return spare // _step(plenty) * _step(plenty) + saved if spare >= 0 else -1


def _spare(host: Host, space: Space) -> int:
    return space.free - min(host.capacity.mem // 16, _MOST_KEPT_FREE)


def _step(megabytes: int) -> int:
    """A power of two, so that round sizes are counted exactly."""
    return 1 << max((megabytes // _STEPS).bit_length() - 1, 0)


def _up(megabytes: int, step: int) -> int:
    return -(-megabytes // step) * step
