"""What every daemon can tell Prometheus, even with no state to read and no users to sign in."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class LeadershipCollector(Collector):
    def __init__(self, *, leads: bool, healthy: bool) -> None:
        self._leads = leads
        self._healthy = healthy

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("haizea_leader", "1 if this daemon runs the site.", self._leads)
        yield GaugeMetricFamily(
            "haizea_healthy", "1 unless the store or the scheduler is failing.", self._healthy
        )
