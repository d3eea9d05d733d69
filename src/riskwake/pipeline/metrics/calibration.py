"""Coverage and drift. They are read from the store, so take their `max` over processes."""

from prometheus_client import Gauge

from riskwake.model.profile import Profile
from riskwake.pipeline.calibration.health import coverage, recent_drift
from riskwake.pipeline.metrics.labels import OTHER, app_label, set_or_remove
from riskwake.store.store import Store

COVERAGE = Gauge("riskwake_coverage_ratio", "Suspect sets that held the labelled step.", ["app"])
PROMISED = Gauge("riskwake_coverage_promised_ratio", "The coverage that they promised.", ["app"])
CHECKED = Gauge("riskwake_coverage_runs", "The runs that coverage is measured on.", ["app"])
DRIFT = Gauge("riskwake_drift_p_value", "That failures are like those calibrated on.", ["app"])


def measure(store: Store, app: str, profile: Profile) -> None:
    if (label := app_label(app)) == OTHER != app:
        return
    covered = coverage(store, app, profile.id) if profile.locate.calibration else None
    drift = recent_drift(store, app, profile)
    set_or_remove(COVERAGE, covered.covered / covered.runs if covered else None, label)
    set_or_remove(PROMISED, covered.promised if covered else None, label)
    set_or_remove(CHECKED, covered.runs if covered else None, label)
    set_or_remove(DRIFT, drift.p_value if drift else None, label)
