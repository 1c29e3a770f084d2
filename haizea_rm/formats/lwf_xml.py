"""Haizea's XML lease workload format."""

from collections.abc import Iterable

from haizea_rm.formats.hostnames import MAX_HOSTS, parse_host_names
from haizea_rm.formats.request import MAX_IMAGE_NAME
from haizea_rm.formats.schema import MAX_TAGS
from haizea_rm.formats.sizes import parse_size
from haizea_rm.formats.times import parse_duration
from haizea_rm.formats.values import (
    MAX_RESOURCES,
    MAX_ROLES,
    parse_count,
    parse_flag,
    parse_label,
    parse_text,
    parse_word,
    shown,
)
from haizea_rm.formats.xmlfile import Element, Rule, parse_xml
from haizea_rm.model.hosts import Host
from haizea_rm.model.request import LeaseType, OnPreempt, Request, Role
from haizea_rm.model.resources import MAX_AMOUNT, Resources
from haizea_rm.model.workload import Job, Workload

_TIME = Rule(attributes=("time",))
_GRAMMAR = {
    "lease-workload": Rule(("description", "attributes", "site", "lease-requests"), ("name",)),
    "description": Rule(text=True),
    "attributes": Rule(("attr",)),
    "attr": Rule(attributes=("name", "value")),
    "site": Rule(("resource-types", "nodes")),
    "resource-types": Rule(attributes=("names",)),
    "nodes": Rule(("node-set",)),
    "node-set": Rule(("res", "tag"), ("numnodes", "name", "image")),
    "tag": Rule(attributes=("name",)),
    "res": Rule(("instance",), ("type", "amount")),
    "instance": Rule(attributes=("amount",)),
    "lease-requests": Rule(("lease-request",)),
    "lease-request": Rule(("realduration", "lease"), ("arrival",)),
    "realduration": _TIME,
    "lease": Rule(
        ("nodes", "start", "duration", "deadline", "software", "extra"),
        ("id", "preemptible", "on-preempt", "state", "submit-time", "user"),
    ),
    "start": Rule(("now", "exact")),
    "now": Rule(),
    "exact": _TIME,
    "duration": _TIME,
    "deadline": _TIME,
    "software": Rule(("none", "disk-image")),
    "none": Rule(),
    "disk-image": Rule(attributes=("id", "size")),
    "extra": Rule(("attr",)),
}
_PLENTIFUL = frozenset(["disk", "net-in", "net-out"])  # unless the site says how much there is


def parse(text: Iterable[str], name: str) -> Workload:
    site, leases = _SiteReader(), _LeaseReader(name)
    takers = {"/site/nodes/node-set": site.add, "/lease-requests/lease-request": leases.add}
    root = parse_xml(text, "lease-workload", _GRAMMAR, takers)
    root.one("lease-requests")
    hosts = site.hosts(element) if (element := root.optional("site")) else ()
    counted = {resource for host in hosts for resource, _ in host.capacity.extra}
    ignored = leases.resources() & (_PLENTIFUL - counted)
    jobs = leases.without(ignored) if ignored else leases.jobs
    warnings = [f"{resource} is not counted, as the file gives no host any" for resource in sorted(ignored)]
    if leases.idle_deadlines:
        warnings.append(f"<deadline> is ignored on {leases.idle_deadlines} lease(s) without an <exact> start")
    return Workload(jobs, hosts, tuple(warnings))


class _LeaseReader:
    def __init__(self, name: str) -> None:
        self._name = name
        self._shared: dict[tuple[Role, ...], tuple[Role, ...]] = {}
        self.jobs: list[Job] = []
        self.idle_deadlines = 0

    def add(self, entry: Element) -> None:
        self.jobs.append(self._job(entry, len(self.jobs) + 1))

    def resources(self) -> set[str]:
        return {resource for roles in self._shared for role in roles for resource, _ in role.size.extra}

    def without(self, resources: set[str]) -> list[Job]:
        def lighter(role: Role) -> Role:
            extra = tuple(item for item in role.size.extra if item[0] not in resources)
            return role._replace(size=role.size._replace(extra=extra))

        changed = {roles: tuple(map(lighter, roles)) for roles in self._shared}
        return [
            job._replace(request=job.request._replace(roles=changed[job.request.roles])) for job in self.jobs
        ]

    def _job(self, entry: Element, position: int) -> Job:
        lease = entry.one("lease")
        duration = lease.one("duration").get("time", parse_duration)
        if not duration:
            raise lease.one("duration").error("must be at least 1 second")
        real = entry.optional("realduration")
        runtime = real.get("time", parse_duration) if real else duration
        kind, start = _start(lease.one("start"))
        deadline = None
        if due := lease.optional("deadline"):
            deadline = due.get("time", parse_duration)
            if start is None:
                deadline, self.idle_deadlines = None, self.idle_deadlines + 1
            else:
                kind = LeaseType.DEADLINE
        software = lease.optional("software")
        disk = software.optional("disk-image") if software else None
        image = disk.get("id", parse_text, longest=MAX_IMAGE_NAME) if disk else ""
        request = Request(
            type=kind,
            duration=duration,
            roles=self._roles(lease.one("nodes"), image),
            start=start,
            deadline=deadline,
            preemptible=lease.get("preemptible", parse_flag, True) and kind is LeaseType.BEST_EFFORT,
            on_preempt=OnPreempt(lease.get("on-preempt", parse_word, "suspend", words=OnPreempt)),
            image=image,
            image_size=disk.get("size", parse_size) if disk else 0,
            name=f"{self._name}:{lease.get('id', parse_text, '') or position}",
        )
        return Job(entry.get("arrival", parse_duration), request, min(runtime or 1, duration))

    def _roles(self, nodes: Element, image: str) -> tuple[Role, ...]:
        if not 1 <= len(nodes.children) <= MAX_ROLES:
            raise nodes.error(f"must have from 1 to {MAX_ROLES} <node-set>")
        roles = []
        for number, node_set in enumerate(nodes.children, 1):
            size = _resources(node_set)
            name = node_set.get("name", parse_text, f"role{number}" if len(nodes.children) > 1 else "")
            count = node_set.get("numnodes", parse_count, least=1)
            own_image = node_set.get("image", parse_text, image, longest=MAX_IMAGE_NAME)
            roles.append(Role(name, count, size, _tags(node_set), own_image))
        return self._shared.setdefault(tuple(roles), tuple(roles))


def _start(start: Element) -> tuple[LeaseType, int | None]:
    if len(start.children) > 1:
        raise start.error("must be empty, or have one <now/> or one <exact>")
    if exact := start.optional("exact"):
        return LeaseType.RESERVATION, exact.get("time", parse_duration)
    return LeaseType.IMMEDIATE if start.children else LeaseType.BEST_EFFORT, None


class _SiteReader:
    def __init__(self) -> None:
        self._hosts: dict[str, Host] = {}

    def add(self, node_set: Element) -> None:
        capacity, tags, hosts = _resources(node_set), _tags(node_set), self._hosts
        last = len(hosts) + node_set.get("numnodes", parse_count, least=1)
        if last > MAX_HOSTS:
            raise node_set.error(f"takes the site past the limit of {MAX_HOSTS} hosts")
        numbers = range(len(hosts) + 1, last + 1)
        names = node_set.get("name", parse_host_names, [f"simul-{number}" for number in numbers])
        if len(names) != len(numbers):
            raise node_set.error(f"has {len(numbers)} host(s), but {len(names)} name(s)")
        for number, name in zip(numbers, names, strict=True):
            if name in hosts:
                raise node_set.error(f"gives a second host the name {shown(name)}")
            hosts[name] = Host(number, name, capacity, tags)

    def hosts(self, site: Element) -> tuple[Host, ...]:
        """Those added so far, and any that `site` still holds."""
        for node_set in site.one("nodes").children:
            self.add(node_set)
        if not self._hosts:
            raise site.error("has no <node-set>")
        return tuple(self._hosts.values())


def _hosts(site: Element) -> tuple[Host, ...]:
    return _SiteReader().hosts(site)


def _tags(node_set: Element) -> frozenset[str]:
    if len(tags := node_set.all("tag")) > MAX_TAGS:
        raise node_set.error(f"has more than the limit of {MAX_TAGS} tags")
    return frozenset(tag.get("name", parse_label) for tag in tags)


def _resources(node_set: Element) -> Resources:
    """CPU is in percent of a core, which is the scheduler's unit."""
    amounts: dict[str, int] = {}
    for res in node_set.all("res"):
        kind = res.get("type", parse_label)
        if kind in amounts:
            raise res.error(f"{shown(kind)} is given twice")
        if res.children and "amount" in res.attributes:
            raise res.error("has both an amount and <instance> elements")
        parse_amount = parse_size if kind in ("memory", "disk") else parse_count
        amounts[kind] = sum(part.get("amount", parse_amount) for part in res.children or [res])
        if amounts[kind] > MAX_AMOUNT:
            raise res.error(f"adds up to more than the limit of {MAX_AMOUNT}")
    cpu, mem = amounts.pop("cpu", 0), amounts.pop("memory", 0)
    if not cpu or not mem:
        raise node_set.error(f'needs a <res type="{"Memory" if cpu else "CPU"}"> with an amount above 0')
    if len(amounts) > MAX_RESOURCES:
        raise node_set.error(f"has more than the limit of {MAX_RESOURCES} resources beside CPU and memory")
    return Resources(cpu, mem, tuple(sorted(item for item in amounts.items() if item[1])))
