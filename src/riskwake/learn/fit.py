"""Fits whatever the labels allow."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from riskwake.learn import locating, reviews, traffic
from riskwake.learn.alarm import alarm_threshold, peak
from riskwake.learn.blend import MIN_TASKS
from riskwake.learn.calibrate import Case
from riskwake.learn.examples import Example, HeldOut, examples_of
from riskwake.learn.fitting import FitLog, FitOptions, counted
from riskwake.learn.holdout import Holdout, hold_out
from riskwake.learn.risk import RiskFit
from riskwake.learn.share import blend_share
from riskwake.locate.conformal import labels_needed
from riskwake.locate.likeness import sources
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording
from riskwake.model.risk_profile import RiskProfile
from riskwake.risk.arrays import pack
from riskwake.risk.baseline import BASELINE
from riskwake.risk.blend import AT_END
from riskwake.risk.scorer import RiskModel


class Fit(NamedTuple):
    """A profile, and the working that an evaluation needs for its baselines."""

    profile: Profile
    holdout: Holdout
    risk: RiskFit
    cases: list[Case]
    """Those that trained the step scorer."""


def fit(
    recordings: Sequence[Recording],
    risk: RiskProfile,
    seed: int,
    log: FitLog,
    options: FitOptions | None = None,
) -> Profile:
    """Of `risk`, only the settings count."""
    settings = risk.unfitted()
    recordings = reviews.taught(recordings)
    examples = examples_of(recordings, RiskModel(Profile(risk=settings)), log)
    profile = fit_examples(examples, settings, seed, log, options or FitOptions()).profile
    return reviews.with_reviewers(profile, recordings, seed, log)


def fit_examples(
    examples: Sequence[Example], settings: RiskProfile, seed: int, log: FitLog, options: FitOptions
) -> Fit:
    holdout = hold_out(examples, settings.false_alarms, options.calibrate_on, seed)
    risk = RiskFit(holdout.training, settings, seed, log, options)
    failure_rate = _failure_rate(examples)
    cases = locating.training_cases(risk.fit(failure_rate))
    if AT_END not in risk.profile.risk.predictors:
        log.skipped.append(f"the probability of failure: {_outcomes_needed(examples, holdout)}")
    # The built-in step scorers never read `run_risk`, so its fit may use what calibrates them.
    aside = {run.task for run in holdout.good_runs}
    usable = holdout.training if options.scorer else [e for e in examples if e.task not in aside]
    profile = _with_baseline(risk.profile, risk.held_out, usable, failure_rate, seed, log)
    profile = _with_alarm(profile, holdout.good_runs, log)
    profile = locating.with_scorer(profile, cases, len(holdout.failures), seed, log, options)
    profile = locating.with_calibrations(profile, holdout, seed, log, options)
    known = sources(step for example in examples for step in example.recording.steps)
    profile = profile.replace(locate=profile.locate.replace(sources=tuple(sorted(known))))
    return Fit(profile.sealed(), holdout, risk, cases)


def _failure_rate(examples: Sequence[Example]) -> float:
    """Injected errors say nothing of how often the app fails, so they count only if all are."""
    judged = [example for example in examples if example.failed is not None]
    natural = [example for example in judged if example.decisive("injected") is None]
    outcomes = natural if any(example.failed for example in natural) else judged
    return fmean([bool(example.failed) for example in outcomes] or [0])


def _outcomes_needed(examples: Sequence[Example], holdout: Holdout) -> str:
    def by_outcome(runs: Sequence[Example]) -> str:
        good, bad = ({e.task for e in runs if e.failed is failed} for failed in (False, True))
        return f"{len(good)} and {len(bad)}"

    words = (
        f"it needs {MIN_TASKS} tasks with a run that passed and {MIN_TASKS} with one that failed "
        f"(`success`), and there are {by_outcome(examples)}"
    )
    if calibrating := {failure.example.task for failure in holdout.failures}:
        aside = by_outcome([example for example in examples if example.task in calibrating])
        words += f", of which {aside} do not count, since they calibrate the suspect sets"
    tasks = len({example.task for example in examples})
    if tasks < len(examples):
        words += (
            f"; by their `task_id` or else their `task`, "
            f"the {len(examples)} runs are trials of {counted(tasks, 'task')}"
        )
    return words


def _with_baseline(
    profile: Profile,
    blend: HeldOut,
    examples: Sequence[Example],
    failure_rate: float,
    seed: int,
    log: FitLog,
) -> Profile:
    risk = profile.risk
    rate = failure_rate if AT_END in risk.predictors else None
    fitted = traffic.fit_traffic(examples, risk.false_alarms, seed, rate)
    if fitted and fitted.baseline.usual:
        log.fitted.append(f"a baseline of what is usual, on {counted(len(examples), 'run')}")
    else:
        log.skipped.append(
            f"a baseline of what is usual: it needs runs of {traffic.MIN_TASKS} tasks and no "
            f"labels, and there are {len({example.task for example in examples})}"
        )
    if fitted is None:
        return profile if profile.weights else profile.replace(risk=risk.replace(inputs=None))
    if outcomes := sum(example.failed is not None for example in examples):
        log.fitted.append(f"the weights of the default risk, on {counted(outcomes, 'outcome')}")
    if rate is not None:
        risk = risk.replace(blend_share=blend_share(blend, fitted.held_out))
    return profile.replace(
        risk=risk.replace(baseline=True, unusual_threshold=fitted.unusual_threshold),
        weights={**profile.weights, BASELINE: pack(fitted.baseline.tensors())},
    )


def _with_alarm(profile: Profile, good_runs: Sequence[Example], log: FitLog) -> Profile:
    rate, threshold = profile.risk.false_alarms, None
    if AT_END in profile.risk.predictors:
        model = RiskModel(profile)
        runs = log.progress(good_runs, "Calibrating the alarm")
        threshold = alarm_threshold([(run.task, peak(run.assess(model))) for run in runs], rate)
    if threshold is None:
        if profile.risk.unusual_threshold is not None:
            log.fitted.append(
                f"an alarm on the most unusual {100 * rate:g}% of runs, which need not be failures"
            )
        log.skipped.append(
            f"the alarm on failures: it needs the probability of failure, and successful runs of "
            f"{labels_needed(rate)} tasks beyond the {MIN_TASKS} that train it"
        )
        return profile
    log.fitted.append(
        f"the alarm, at a risk above {threshold:.2f}, for at most {100 * rate:g}% of good runs, "
        f"calibrated on {len({run.task for run in good_runs})} tasks"
    )
    return profile.replace(
        risk=profile.risk.replace(alarm_threshold=threshold, unusual_threshold=None)
    )
