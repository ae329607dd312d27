"""Prometheus metrics. With several workers, each one reports the sum over all."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import BaseModel, Field

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = "likemind_request_seconds"
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Latency(BaseModel):
    route: str = Field(description="Its method and path.")
    requests: int = Field(description="Since the service started, refused ones too.")
    errors: int = Field(description="Those answered with a 5xx.")
    median_ms: float = Field(description="Estimated from a histogram.")
    p99_ms: float = Field(description="Estimated from a histogram.")


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        labels = ("route", "status")
        seconds = Histogram(_SECONDS, "Time to answer.", labels, buckets=_BUCKETS, registry=own)
        self._timer = lru_cache(maxsize=None)(seconds.labels)
        self.events = Counter("likemind_events", "Events that were stored.", registry=own)
        lists = Counter(
            "likemind_lists", "Lists, by the source of their first item.", ["source"], registry=own
        )
        self.lists = lru_cache(maxsize=None)(lists.labels)
        dropped = "Lists that were not logged, since too many were waiting for the store."
        self.dropped_lists = Counter("likemind_lists_dropped", dropped, registry=own)
        if SHARED_FOLDER in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def record(self, route: str, status: int, seconds: float) -> None:
        self._timer(route, status).observe(seconds)

    def exposition(self, gauges: Iterable[tuple[str, str, float]], more: Iterable[Metric]) -> bytes:
        """`gauges` are the name, description and value of figures that hold just now."""
        families = [*self._registry.collect(), *(GaugeMetricFamily(*gauge) for gauge in gauges)]
        return generate_latest(SimpleNamespace(collect=lambda: [*families, *more]))

    def lists_served(self) -> int:
        samples = (sample for family in self._registry.collect() for sample in family.samples)
        return int(sum(each.value for each in samples if each.name == "likemind_lists_total"))

    def latencies(self) -> list[Latency]:
        """Since the service started, estimated from the histograms."""
        within: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        errors: dict[str, float] = defaultdict(float)
        for family in self._registry.collect():
            for name, labels, value, *_ in family.samples:
                if name == f"{_SECONDS}_bucket":
                    within[labels["route"]][float(labels["le"])] += value
                elif name == f"{_SECONDS}_count" and labels["status"].startswith("5"):
                    errors[labels["route"]] += value
        rows = [
            Latency(
                route=route,
                requests=int(max(counts.values())),
                errors=int(errors[route]),
                median_ms=_quantile(counts, 0.5) * 1000,
                p99_ms=_quantile(counts, 0.99) * 1000,
            )
            for route, counts in within.items()
        ]
        return sorted(rows, key=lambda row: -row.requests)


def _quantile(within: dict[float, float], share: float) -> float:
    wanted = share * max(within.values())
    for (low, below), (high, count) in pairwise([(0.0, 0.0), *sorted(within.items())[:-1]]):
        if count >= wanted and count > below:
            return low + (high - low) * (wanted - below) / (count - below)
    return _BUCKETS[-1]
