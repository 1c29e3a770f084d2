"""The site's figures in Prometheus's text format. No label names a lease, a host or a user."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from haizea_rm import __version__
from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.http.metrics.meters import Meters
from haizea_rm.model.errors import UnavailableError
from haizea_rm.model.hosts import HostState
from haizea_rm.model.resources import CORE, Resources
from haizea_rm.model.states import FINISHED, UNDER_WAY, WAITING, State

_MB = 2**20


class Exposition(Collector):
    def __init__(self, engine: Engine, meters: Meters) -> None:
        self._engine = engine
        self._meters = meters

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield _gauges("build_info", "The daemon's version.", "version", {__version__: 1})
        yield from self._leases()
        yield from self._capacity()
        yield from self._meters.registry.collect()
        yield from PROCESS_COLLECTOR.collect()

    def _leases(self) -> Iterator[Metric]:
        engine, now = self._engine, self._engine.now()
        leases = [lease for lease in engine.scheduler.leases.values() if not lease.finished]
        states = Counter(lease.state for lease in leases)
        known = [state for state in State if state not in FINISHED]
        with suppress(UnavailableError):  # only the store knows the history
            states.update({state: engine.store.periods.count(state) for state in FINISHED})
            known = list(State)
        waits = [now - lease.since for lease in leases if lease.state in WAITING]
        yield _gauges("leases", "Leases by state.", "state", {state.label: states[state] for state in known})
        at_risk = sum(lease.at_risk for lease in leases)
        yield _gauge("leases_at_risk", "Promises that are short of hosts.", at_risk)
        yield _gauge("queue_length", "Best-effort leases that wait to start or resume.", len(waits))
        yield _gauge("queue_longest_wait_seconds", "The longest wait in the queue now.", max([0, *waits]))

    def _capacity(self) -> Iterator[Metric]:
        scheduler = self._engine.scheduler
        hosts = scheduler.hosts.values()
        states = Counter(host.status for host in hosts)
        yield _gauges(
            "hosts", "Hosts by state.", "state", {state.value: states[state] for state in HostState}
        )
        silent = sum(not host.answers and host.state is not HostState.DOWN for host in hosts)
        yield _gauge("hosts_silent", "Hosts that do not answer, and that no operator has put down.", silent)
        sizes = Counter(host.capacity for host in hosts if host.status is HostState.UP and not host.lends)
        vms = Counter(
            lease.request.roles[vm.role].size
            for lease in scheduler.leases.values()
            if lease.state in UNDER_WAY or lease.state is State.SUSPENDING
            for vm in lease.vms
        )
        names = {name for host in hosts for name, _ in host.capacity.extra}
        yield from _amounts("capacity", "of the hosts that are up and take promises", sizes, names)
        yield from _amounts("used", "held by VMs", vms, names)


def _amounts(prefix: str, whose: str, sizes: Counter[Resources], names: Iterable[str]) -> Iterator[Metric]:
    extra = dict.fromkeys(sorted(names), 0)
    for size, count in sizes.items():
        for name, amount in size.extra:
            extra[name] = extra.get(name, 0) + amount * count
    cpu = sum(size.cpu * count for size, count in sizes.items())
    mem = sum(size.mem * count for size, count in sizes.items())
    yield _gauge(f"{prefix}_cores", f"Cores {whose}.", cpu / CORE)
    yield _gauge(f"{prefix}_memory_bytes", f"Memory {whose}.", mem * _MB)
    yield _gauges(f"{prefix}_resources", f"Other resources {whose}.", "resource", extra)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"haizea_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"haizea_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
