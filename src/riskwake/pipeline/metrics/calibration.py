"""Coverage and drift. They are read from the store, so take their `max` over processes."""

from contextlib import suppress

from prometheus_client import Gauge

from riskwake.model.profile import Profile
from riskwake.pipeline.calibration.health import coverage, recent_drift
from riskwake.pipeline.metrics.labels import OTHER, app_label
from riskwake.store.store import Store

COVERAGE = Gauge("riskwake_coverage_ratio", "Suspect sets that held the labelled step.", ["app"])
PROMISED = Gauge("riskwake_coverage_promised_ratio", "The coverage that they promised.", ["app"])
CHECKED = Gauge("riskwake_coverage_runs", "The runs that coverage is measured on.", ["app"])
DRIFT = Gauge("riskwake_drift_p_value", "That failures are like those calibrated on.", ["app"])


def measure(store: Store, app: str, profile: Profile) -> None:
    """A figure that cannot be measured is absent, not zero."""
    if (label := app_label(app)) == OTHER != app:
        return
    covered = coverage(store, app, profile.id) if profile.locate.calibration else None
    drift = recent_drift(store, app, profile)
    figures = {
        COVERAGE: covered.covered / covered.runs if covered else None,
        PROMISED: covered.promised if covered else None,
        CHECKED: covered.runs if covered else None,
        DRIFT: drift.p_value if drift else None,
    }
    for gauge, figure in figures.items():
        if figure is not None:
            gauge.labels(label).set(figure)
        else:
            with suppress(KeyError):
                gauge.remove(label)
