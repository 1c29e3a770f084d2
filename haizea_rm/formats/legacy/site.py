"""A site as Haizea's configuration gives it: a count with capacities, or an XML file."""

import re
from collections.abc import Sequence
from pathlib import Path

from haizea_rm.formats.files.textfile import MB, in_file, read_pieces
from haizea_rm.formats.files.xmlfile import parse_xml
from haizea_rm.formats.values.basic import named, parse_count, parse_label, shown
from haizea_rm.formats.values.hostnames import MAX_HOSTS
from haizea_rm.formats.values.sizes import parse_size
from haizea_rm.formats.workloads.lwf_elements import GRAMMAR, SiteReader, alike_hosts
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import Host
from haizea_rm.model.resources import CORE, Resources

MAX_BYTES = 32 * MB

_EXPECTED = "in-tracefile, file:PATH, or a count and capacities such as `4 CPU:100 Memory:1024`"


def read_site(path: Path) -> tuple[Host, ...]:
    site = SiteReader()
    try:
        return site.hosts(
            parse_xml(read_pieces(path, MAX_BYTES), "site", GRAMMAR, {"/nodes/node-set": site.add})
        )
    except InputError as error:
        raise in_file(path, error) from None


def parse_uniform_site(value: str) -> list[dict[str, object]]:
    """1.0 has spaces between the capacities, and 1.1 commas."""
    count, *capacities = re.findall(r"[^\s,;]+", ":".join(map(str.strip, value.split(":")))) or [""]
    if not count.isdecimal() or not all(":" in capacity for capacity in capacities):
        raise InputError(f"expected {_EXPECTED}, not {shown(value)}")
    amounts: dict[str, int] = {}
    for spelled, _, amount in (capacity.partition(":") for capacity in capacities):
        if (kind := parse_label(spelled)) in amounts:
            raise InputError(f"{shown(spelled)} is given twice")
        amounts[kind] = named(spelled, parse_size if kind in ("memory", "disk") else parse_count, amount)
    cpu, mem = amounts.pop("cpu", 0), amounts.pop("memory", 0)
    if not cpu or not mem:
        raise InputError(f"needs an amount of {'Memory' if cpu else 'CPU'} above 0: expected {_EXPECTED}")
    name = _numbered(1, parse_count(count, 1, MAX_HOSTS))
    return [_group(name, Resources(cpu, mem, tuple(amounts.items())), frozenset())]


def host_groups(hosts: Sequence[Host]) -> list[dict[str, object]]:
    """As the configuration's `hosts`."""
    return [
        _group(name or _numbered(alike[0].id, alike[-1].id), alike[0].capacity, alike[0].tags)
        for name, alike in alike_hosts(hosts)
    ]


def _numbered(first: int, last: int) -> str:
    return f"simul-{first}" if first == last else f"simul-[{first}-{last}]"


def _group(name: str, capacity: Resources, tags: frozenset[str]) -> dict[str, object]:
    cores = capacity.cores if capacity.cpu % CORE else capacity.cpu // CORE
    optional = {"resources": dict(capacity.extra), "tags": sorted(tags)}
    return {"name": name, "cpu": cores, "memory": capacity.mem} | {
        key: value for key, value in optional.items() if value
    }
