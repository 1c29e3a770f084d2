"""What passes between a worker and its owner. Whatever is sent with every request is a plain tuple,
which pickles several times faster than a named one.
"""

from datetime import tzinfo
from typing import NamedTuple, TypeAlias

from haizea_rm.model.hosts import Host, HostSet

MAX_OUTPUT = 4 * 2**20  # bytes that one call may print
LONGEST_MESSAGE = 600  # characters

RoleFacts: TypeAlias = tuple[str, int, int, int, tuple[tuple[str, int], ...], tuple[str, ...]]
"""Name, count, cpu, memory, other resources and tags."""

Facts: TypeAlias = tuple[int, str, str, str, str, bool, int | None, int, int | None, list[RoleFacts]]
"""A lease's id, type, owner, name, image, whether it is preemptible, start, duration, deadline and roles."""

Stay: TypeAlias = tuple[Facts, int, int, list[tuple[int, int, HostSet]], list[tuple[int, int, int]], HostSet]
"""A lease on hosts: begin, end, placement, each existing VM's id, role and host, and the hosts allowed."""


class PluginError(Exception):
    """Says in one line what a plugin, or its file, did wrong."""


class Scene(NamedTuple):
    """What has changed since the worker's last call."""

    site: tuple[list[Host], tzinfo] | None
    gone: list[int]  # lease ids
    come: list[Stay]
    at_rest: list[int]  # ids of the leases whose VMs could move now
    request: Facts | None
    now: int
    queued: int  # VMs that wait ahead of the request


class Found(NamedTuple):
    """A class with a plugin's method."""

    name: str
    origin: str  # the same wherever the class is imported
    descriptions: dict[str, str]  # by kind
    properties_validation: str


def one_line(text: str) -> str:
    """Short, and safe in XML, a log and a terminal."""
    line = " ".join(text[: 4 * LONGEST_MESSAGE].split())[:LONGEST_MESSAGE]
    return "".join(letter if letter.isprintable() else "?" for letter in line)
