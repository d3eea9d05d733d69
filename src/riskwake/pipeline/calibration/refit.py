"""Fits an app's profile from the store, and compares it with the active one on unseen tasks."""

import time
from collections.abc import Sequence

from riskwake.learn.evaluate import evaluate_profile
from riskwake.learn.figures import Evaluation
from riskwake.learn.fit import fit
from riskwake.learn.fitting import FitLog, FitOptions
from riskwake.learn.reviews import REVIEWER
from riskwake.learn.splits import shuffled
from riskwake.model.errors import InputError
from riskwake.model.fit_report import Comparison, Figures, FitReport
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording
from riskwake.model.risk_profile import RiskProfile
from riskwake.pipeline.calibration.advice import verdicts_of
from riskwake.pipeline.calibration.health import loaded
from riskwake.risk.blend import AT_END
from riskwake.store.store import Store

MAX_RUNS = 5000
MIN_COMPARED_TASKS = 10
_COMPARED_SHARE = 0.3


def fit_app(
    store: Store,
    app: str,
    *,
    risk: RiskProfile | None = None,
    seed: int = 0,
    log: FitLog | None = None,
    options: FitOptions | None = None,
    in_use: str | None = None,
) -> tuple[Profile, FitReport]:
    """Stores the profile, and does not activate it. Without `risk`, the active settings stay.

    `in_use` is the id of the profile to compare with, if the app does not use the active one.
    """
    log = log or FitLog()
    verdicts, recordings = verdicts_of(store, app), _recordings(store, app, log)
    active_id = in_use or store.profiles.active().get(app)
    active = (store.profiles.load(active_id) if active_id else None) or Profile()
    settings = risk or active.risk
    profile = fit(recordings, settings, seed, log, options)

    earlier = (each for each in store.profiles.offered(app) if each.profile_id == active_id)
    seen_until = next((each.newest_run_ns for each in earlier), 0)
    unseen = _unseen_tasks(recordings, seen_until, seed)
    comparison, not_compared = None, None
    if len(unseen) >= MIN_COMPARED_TASKS:
        # The profile that is kept learns from every run, so a twin that did not stands in for it.
        rest = [each for each in recordings if each.task_key not in unseen]
        twin = fit(rest, settings, seed, FitLog(log.progress), options)
        if _parts(twin) == _parts(profile):
            comparison = _compare(active, twin, [e for e in recordings if e.task_key in unseen])
        else:
            not_compared = "without the tasks to compare on, too few are left to fit the same parts"
    else:
        not_compared = (
            f"a comparison needs {MIN_COMPARED_TASKS} tasks that the active profile has not seen "
            f"and that the fit can spare ({_COMPARED_SHARE:.0%} at most), "
            f"and there are {len(unseen)}"
        )

    assert profile.id is not None
    report = FitReport(
        profile_id=profile.id,
        runs=len(recordings),
        verdicts=verdicts,
        # The store files a run that has no time under that of its import.
        newest_run_ns=max(each.run.started_ns or time.time_ns() for each in recordings),
        fitted=tuple(log.fitted),
        skipped=tuple(log.skipped),
        comparison=comparison,
        not_compared=not_compared,
    )
    store.profiles.offer(app, profile, report)
    return profile, report


def _recordings(store: Store, app: str, log: FitLog) -> list[Recording]:
    recent = {run.id for run in store.runs(app=app, limit=MAX_RUNS)}
    ids = sorted(recent | {run.id for run, _ in store.labels.labelled(app, MAX_RUNS)})
    recordings = []
    for stored in loaded(store, log.progress(ids, "Reading")):
        recording = stored.recording()
        if stored.run.status != "ended" or not recording.steps:
            continue
        if stored.run.id not in recent and not recording.success:
            # It is here for its labels alone. As an outcome it would inflate the failure rate.
            # So would its review, which is marked as not drawn, and then only calibrates.
            review = recording.review and recording.review.replace(selection="risk")
            run = recording.run.replace(outcome=None)
            recording = Recording(run, recording.steps, recording.labels, review)
        recordings.append(recording)
    if not recordings:
        apps = ", ".join(store.catalogue.apps()[:10]) or "none"
        raise InputError(f"the store has no ended run of the app {app!r}; its apps are: {apps}")
    return recordings


def _unseen_tasks(recordings: Sequence[Recording], seen_until: int, seed: int) -> set[str]:
    """The same share of the tasks with an outcome, and of those without."""
    judged = {each.task_key for each in recordings if each.success is not None}
    unjudged = {each.task_key for each in recordings} - judged
    seen = {each.task_key for each in recordings if (each.run.started_ns or 1) <= seen_until}
    return {
        task
        for tasks in (judged, unjudged)
        for task in shuffled(tasks - seen, seed, "comparison")[: int(len(tasks) * _COMPARED_SHARE)]
    }


def _parts(profile: Profile) -> tuple[bool, ...]:
    """Which of the figures that are compared it has been fitted for."""
    risk = profile.risk
    alarms = risk.alarm_threshold is None, risk.has_alarm
    return AT_END in risk.predictors, *alarms, not profile.locate.calibration


def _compare(active: Profile, twin: Profile, unseen: list[Recording]) -> Comparison:
    old, new = evaluate_profile(active, unseen), evaluate_profile(twin, unseen)
    by_length = new.estimators.get("step count")
    labelled = (r for r in unseen if any(label.says == "decisive" for label in r.labels))
    return Comparison(
        against=active.id,
        runs=new.runs,
        failures=new.failures,
        labelled=len({each.task_key for each in labelled}),
        step_count_auroc=by_length.auroc if by_length else None,
        active=_figures(active, old),
        new=_figures(twin, new),
    )


def _figures(profile: Profile, evaluation: Evaluation) -> Figures:
    risk, alarm = evaluation.estimators.get("risk"), evaluation.alarms.get("risk")
    sets = next((row for row in evaluation.sets if not row.scorer.startswith(REVIEWER)), None)
    return Figures(
        auroc=risk.auroc if risk else None,
        auroc_interval=risk.interval if risk else None,
        false_alarms=alarm.false_alarms if alarm else None,
        caught=alarm.caught if alarm else None,
        coverage=sets.coverage if sets else None,
        ruled_out=sets.ruled_out if sets else None,
        unusual=evaluation.unusual,
        calibrated=AT_END in profile.risk.predictors,
        guaranteed=profile.locate.calibration is not None,
    )
