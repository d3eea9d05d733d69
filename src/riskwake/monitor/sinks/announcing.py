"""Metrics and alerts of a watching process that has no server to leave them to."""

import math
import time
from functools import partial
from typing import TYPE_CHECKING

from riskwake.model.events import AlarmRaised, AttentionNeeded, Event, RunEnded
from riskwake.model.run import Outcome, Run
from riskwake.monitor.sinks.storage import StoreSink
from riskwake.pipeline.alerts.destinations import destinations_from_environment
from riskwake.pipeline.metrics.runs import count
from riskwake.pipeline.notices import RunFailed
from riskwake.util.background import Jobs

if TYPE_CHECKING:
    from riskwake.monitor.local import Local

MEASURE_SECONDS = 300
_deliveries = Jobs("alerts")
_measured_at: dict[str, float] = {}  # by app, since an app may call `watch` for every request


class AnnouncingSink:
    def __init__(self, store: StoreSink) -> None:
        self._store = store
        self._has_webhooks = bool(destinations_from_environment())

    def publish(self, event: Event) -> None:
        count(event)
        if isinstance(event, RunEnded) and event.run.profile_id and _is_due(event.run.app):
            self._store.after_writing(partial(_measure, event.run))
        # A late repair that fails is no new failure.
        outcome = event.run.outcome if event.run.reopened is None else None
        if isinstance(event, RunEnded) and outcome is not None and not outcome.success:
            count(event := RunFailed(event.run))
        if isinstance(event, AlarmRaised | AttentionNeeded | RunFailed):
            self._store.post(event)
            if self._has_webhooks:
                self._store.after_writing(deliver_soon)

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        """The store's sink has posted any alert, since only the store knows the run."""
        if self._has_webhooks:
            self._store.after_writing(deliver_soon)


def _is_due(app: str) -> bool:
    now = time.monotonic()
    if due := now - _measured_at.get(app, -math.inf) > MEASURE_SECONDS:
        _measured_at[app] = now
    return due


def _measure(run: Run, local: "Local") -> None:
    from riskwake.pipeline.metrics.calibration import measure

    if run.profile_id and (profile := local.store.profiles.load(run.profile_id)):
        measure(local.store, run.app, profile)


def deliver_soon(local: "Local") -> None:
    """At once and on a queue, so that `flush` waits for the first try."""
    _deliveries.submit(local.dispatcher.deliver_due)
