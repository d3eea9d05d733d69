"""`serve --auto-fit`: fits each app as its runs, outcomes and labels come."""

import time

from riskwake.model.errors import InputError
from riskwake.pipeline.calibration.advice import why_fit, why_worse
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.server.fitting import fit_apart
from riskwake.server.profile_use import profile_in_use
from riskwake.server.refusal import Refusal
from riskwake.store.store import Store
from riskwake.store.versions import Changed
from riskwake.util.faults import log

CHECK_SECONDS = 15
_AFTER_FAILURE_NS = 3600 * 10**9


class AutoFit:
    def __init__(self, store: Store, cache: ProfileCache, store_url: str) -> None:
        self._store, self._cache, self._store_url = store, cache, store_url

    def check(self) -> None:
        for app in self._store.catalogue.apps():
            if not self._is_busy(app) and why_fit(self._store, app):
                try:
                    self._fit(app)
                except (Refusal, InputError) as error:  # the other apps must still get their turn
                    log.warning("auto-fit of %r: %s", app, error)

    def _is_busy(self, app: str) -> bool:
        """A fit is running, here or on another replica, or one failed a short while ago."""
        job = self._store.profiles.jobs.of(app)
        return job is not None and (
            job.error is None or time.time_ns() - job.started_ns < _AFTER_FAILURE_NS
        )

    def _fit(self, app: str) -> None:
        profiles = self._store.profiles
        version, in_use = profiles.version(app), profile_in_use(self._store, self._cache, app)
        report = fit_apart(self._store_url, app, in_use.id)
        profile = profiles.load(report.profile_id)
        assert profile is not None
        problem = why_worse(report, profile.risk.false_alarms)
        if in_use.source == "pinned":
            problem = "the app names its own profile"
        if problem is None:
            try:
                profiles.activate(app, report.profile_id, expected=version)
            except Changed:
                problem = "someone chose a profile meanwhile"
        decision = "Activated by auto-fit." if problem is None else f"Not activated: {problem}."
        profiles.offer(app, profile, report.replace(decision=decision))
        log.info("auto-fit of %r gave profile %s. %s", app, report.profile_id, decision)
