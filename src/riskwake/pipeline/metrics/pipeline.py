"""The health of riskwake itself. Faults and drops are counted where they are contained."""

import time
from collections.abc import Iterable

from prometheus_client import Counter, Histogram

SPANS = Counter("riskwake_spans", "Spans received.", ["result"])
STEPLESS = Counter("riskwake_stepless_traces", "Traces that ended with nothing to score.")
ALERTS = Counter("riskwake_alerts", "What became of alerts, per destination.", ["result"])
PRUNED = Counter("riskwake_pruned_runs", "Runs deleted by retention.")
LAG = Histogram(
    "riskwake_lag_seconds",
    "From the end of the oldest span or step in a batch until the batch is stored.",
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)

for _result in ("stored", "duplicate", "rejected"):
    SPANS.labels(_result)
for _result in ("delivered", "retried", "failed", "held"):
    ALERTS.labels(_result)


def observe_lag(ends_ns: Iterable[int | None]) -> None:
    if oldest := min(filter(None, ends_ns), default=0):
        LAG.observe(max(0, time.time() - oldest / 1e9))
