"""Shadow recovery, and money. They are read from the store, so take their `max` over processes."""

from prometheus_client import Gauge

from riskwake.pipeline.metrics.labels import OTHER, app_label, set_or_remove
from riskwake.pipeline.prices import Cost
from riskwake.pipeline.recovery_summary import recent_recoveries, summarise
from riskwake.store.store import Store

TRIED = Gauge("riskwake_shadow_trials", "Recent failures that shadow recovery tried.", ["app"])
SHARE = Gauge("riskwake_shadow_repaired_ratio", "The share of them that it repaired.", ["app"])
DELAY = Gauge("riskwake_shadow_delay_seconds", "The median time that a trial took.", ["app"])
COST = Gauge(
    "riskwake_repair_cost_dollars", "Recent re-runs' cost for each repair.", ["app", "mode"]
)


def measure(store: Store, app: str) -> None:
    if (label := app_label(app)) == OTHER != app:
        return
    summary = summarise(recent_recoveries(store, app))
    shadow = summary.shadow
    set_or_remove(TRIED, shadow.tried if shadow else None, label)
    set_or_remove(SHARE, shadow.share if shadow else None, label)
    set_or_remove(DELAY, shadow.median_seconds if shadow else None, label)
    set_or_remove(COST, _each(shadow.cost, shadow.repaired) if shadow else None, label, "shadow")
    set_or_remove(COST, _each(summary.redone, summary.results.get("repaired", 0)), label, "live")


def _each(cost: Cost, repairs: int) -> float | None:
    """A series cannot say "at least", so a cost that is partly unpriced is absent."""
    known = cost.dollars is not None and not cost.unpriced_tokens
    return (cost.dollars or 0) / repairs if known and repairs else None
