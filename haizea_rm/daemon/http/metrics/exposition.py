"""The site's figures in Prometheus's text format. No label names a lease, a host or a user."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from haizea_rm import __version__
from haizea_rm.daemon.engine.engine import Engine
from haizea_rm.daemon.http.metrics.meters import Meters, Tally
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
        yield from self._events()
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

    def _events(self) -> Iterator[Metric]:
        meters = self._meters
        yield _histogram("start_lateness_seconds", "How late promises started.", {(): meters.lateness})
        yield _histogram(
            "queue_wait_seconds", "From booking to first start, best effort.", {(): meters.waits}
        )
        calls: dict[tuple[str, ...], Tally] = {(name,): tally for name, tally in sorted(meters.calls.items())}
        yield _histogram("call_duration_seconds", "Time to answer an XML-RPC call.", calls, "method")
        failures = CounterMetricFamily("haizea_driver_failures", "Actions that failed.", labels=["action"])
        for action, count in meters.failures.items():
            failures.add_metric([action], count)
        yield failures
        yield CounterMetricFamily("haizea_vm_crashes", "VMs that crashed or vanished.", meters.crashes)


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


def _histogram(name: str, meaning: str, tallies: Mapping[tuple[str, ...], Tally], *labels: str) -> Metric:
    family = HistogramMetricFamily(f"haizea_{name}", meaning, labels=labels)
    for values, tally in tallies.items():
        buckets = zip(map(floatToGoString, tally.bounds), accumulate(tally.counts), strict=True)
        family.add_metric(values, list(buckets), tally.total)
    return family
