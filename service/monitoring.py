"""Prometheus metrics: this process's requests, and the whole service's totals. None names a project or an id."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from store import stats
from store.handle import Store

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 65)
_LABELS = {
    "jobs": "status",
    "datasets": "status",
    "ready_jobs": "queue",
    "slots": "kind",
    "busy_slots": "kind",
    "wanted_workers": "pool",
}


class Monitor(Collector):
    def __init__(self, store: Store) -> None:
        self._registry = registry = CollectorRegistry()
        labels = ("method", "route")
        self._requests = Counter("tuneyard_http_requests", "Requests answered.", (*labels, "status"), registry=registry)
        self._seconds = Histogram(
            "tuneyard_http_request_seconds", "Time to a reply's end.", labels, buckets=_BUCKETS, registry=registry
        )
        ProcessCollector(registry=registry)
        self._store = store
        registry.register(self)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        for name, value in stats.gather(self._store):
            gauge = GaugeMetricFamily(f"tuneyard_{name}", stats.Stats.model_fields[name].description or "")
            for label, count in value.items() if name in _LABELS else [("", value)]:
                gauge.add_sample(gauge.name, {_LABELS[name]: label} if label else {}, count)
            yield gauge

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
