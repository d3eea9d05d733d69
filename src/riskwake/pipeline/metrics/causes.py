"""The last day's causes. They are read from the store, so take their `max` over processes."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from riskwake.pipeline.metrics.labels import MAX_APPS
from riskwake.store.causes import FACETS, Group
from riskwake.store.store import Store

PERIOD = "24h"
MAX_GROUPS = 5


class _Causes(Collector):
    """Shows one measurement whole, so a group that is no longer among the worst is gone."""

    def __init__(self) -> None:
        self.worst: list[tuple[str, str, Group]] = []

    def collect(self) -> Iterator[Metric]:
        labels = ["app", "by", "key"]
        failures = GaugeMetricFamily(
            "riskwake_cause_failures",
            "The last day's failed runs that are put down to a group.",
            labels=[*labels, "certainty"],
        )
        runs = GaugeMetricFamily(
            "riskwake_cause_runs", "The last day's runs that it was part of.", labels=labels
        )
        for app, by, group in self.worst:
            failures.add_metric([app, by, group.key, "known"], group.known)
            failures.add_metric([app, by, group.key, "estimated"], group.estimated)
            runs.add_metric([app, by, group.key], group.runs)
        yield from (failures, runs)


_CAUSES = _Causes()
REGISTRY.register(_CAUSES)


def measure(store: Store) -> None:
    """Metadata is left out: its values are the app's own, and may be a user's id."""
    worst = []
    for app in store.catalogue.apps()[:MAX_APPS]:
        with store.causes(app, PERIOD) as period:
            for by in FACETS:
                groups = period.breakdown(by, MAX_GROUPS).groups
                worst += [(app, by, group) for group in groups if group.failures]
    _CAUSES.worst = worst
