"""What a fit learns from reviews, and how labels calibrate and measure the reviewer."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskwake.learn import metrics, set_figures
from riskwake.learn.figures import EstimatorFigures, Evaluation
from riskwake.learn.fitting import FitLog, counted
from riskwake.learn.holdout import TRUSTED_ORIGINS
from riskwake.locate.allotment import calibration_size
from riskwake.locate.conformal import labels_needed, tie_breaker
from riskwake.locate.methods import Method
from riskwake.model.label import Label, Origin
from riskwake.model.locate_profile import Calibration, CalibrationRun
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording, outcome_of
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.review.selection import drawn
from riskwake.review.step_scores import step_scores

REVIEWER = "reviewer"


def taught(recordings: Sequence[Recording]) -> list[Recording]:
    """With the outcomes and `model` labels that reviews give, where nothing better is known.

    A review of a run that was picked for its risk teaches nothing: among such runs the failure
    rate is too high, and risk tells too little.
    """
    found = list(map(_taught, recordings))
    if reviewed := reviewed_outcomes(found):
        # Every exception is known, and only a share of the other failures. Keep that same share.
        share = reviewed / sum(_own_outcome(each) is None for each in recordings)
        return [
            replace(each, run=each.run.replace(outcome=None))
            if _source(each) == "exception" and not drawn(each.run.id, share)
            else each
            for each in found
        ]
    return found


def reviewed_outcomes(recordings: Sequence[Recording]) -> int:
    return sum(_source(each) == "review" for each in recordings)


def _source(recording: Recording) -> str | None:
    return recording.run.outcome.source if recording.run.outcome else None


def _own_outcome(recording: Recording) -> bool | None:
    """Whether it succeeded, by anyone's word but a reviewer's."""
    return None if _source(recording) == "review" else recording.success


def _taught(recording: Recording) -> Recording:
    if (review := recording.review) is None:
        return recording
    uniform, outcome = review.selection == "uniform", recording.run.outcome
    if _own_outcome(recording) is None:
        blamed = any(recording.decisive(origin) is not None for origin in TRUSTED_ORIGINS)
        outcome = outcome_of(review) if uniform and (review.failed or not blamed) else None
    labels, steps = recording.labels, recording.steps
    top = max(review.suspects, key=lambda suspect: suspect.probability, default=None)
    if uniform and outcome and not outcome.success and top and top.step < len(steps):
        labels = (Label(step_id=steps[top.step].id, says="decisive", origin="model"), *labels)
    return replace(recording, run=recording.run.replace(outcome=outcome), labels=labels)


def with_reviewers(
    profile: Profile, recordings: Sequence[Recording], seed: int, log: FitLog
) -> Profile:
    """Notes what was a reviewer's word, and calibrates each reviewer's own suspect sets."""
    if reviewed := reviewed_outcomes(recordings):
        judged = sum(each.success is not None for each in recordings)
        log.fitted.append(
            f"on model labels: {reviewed} of the {judged} outcomes are a reviewer's word, so the "
            "risk and the alarm follow its verdicts, mistakes included"
        )
    calibrations = dict(profile.locate.calibrations)
    for name, calibration in _calibrations(recordings, seed).items():
        tasks, needed = len(calibration.runs), labels_needed(DEFAULT_ALPHA)
        if tasks >= needed:
            calibrations[name] = calibration
            log.fitted.append(
                f"suspect sets for {name}, calibrated on {counted(tasks, 'failed task')} "
                f"({calibration.origin} labels)"
            )
        else:
            log.skipped.append(
                f"a guarantee for the suspect sets of {name}: it needs a person's decisive step "
                f"on reviewed failures of {needed} tasks, and there are {tasks}"
            )
    return profile.replace(
        risk=profile.risk.replace(reviewed_outcomes=reviewed),
        locate=profile.locate.replace(calibrations=calibrations),
    ).sealed()


def _calibrations(recordings: Sequence[Recording], seed: int) -> dict[str, Calibration]:
    """Nothing of the reviewer is fitted, so every labelled failure can calibrate it."""
    by_scorer = defaultdict(list)
    for each in sorted(recordings, key=lambda each: (each.task_key, each.run.id)):
        if each.review and each.review.suspects and each.steps and not _own_outcome(each):
            by_scorer[each.review.scorer].append(each)
    return {
        name: max(
            (_calibration(own, origin, seed) for origin in TRUSTED_ORIGINS),
            key=lambda calibration: len(calibration.runs),
        )
        for name, own in by_scorer.items()
    }


def _calibration(recordings: Sequence[Recording], origin: Origin, seed: int) -> Calibration:
    by_task = defaultdict(list)
    for each in recordings:
        if each.review and (decisive := each.decisive(origin)) is not None:
            scores = tuple(step_scores(each.review, len(each.steps)).tolist())
            draw = tie_breaker(seed, each.run.id)
            by_task[each.task_key].append(
                CalibrationRun(scores=scores, decisive=decisive, draw=draw)
            )
    rng = random.Random(seed)
    return Calibration(origin=origin, seed=seed, runs=tuple(map(rng.choice, by_task.values())))


def with_reviewer_figures(
    found: Evaluation,
    recordings: Sequence[Recording],
    methods: Sequence[Method],
    alphas: Sequence[float],
    seed: int,
) -> Evaluation:
    """The reviewer beside the other estimators and scorers, by labels that are not its own."""
    estimators, notes = dict(found.estimators), list(found.notes)
    if reviewed := reviewed_outcomes(recordings):
        notes.append(f"{reviewed} of the outcomes are a reviewer's word, and so model labels")
    blind = [
        (each, each.review.failure)
        for each in recordings
        if each.review and not each.review.informed and _own_outcome(each) is not None
    ]
    if estimators and (figures := _estimator(blind, next(iter(estimators.values())), seed)):
        estimators[REVIEWER] = figures
        if len(blind) < found.runs:
            notes.append(
                f"The reviewer's row is of the {len(blind)} runs that it read without being told "
                "why they failed, and whose outcome is known otherwise"
            )
    pools = {}
    for name, calibration in _calibrations(recordings, seed).items():
        count = len(calibration.runs)
        pools[name] = [set_figures.Pool(calibration.runs, min(calibration_size(count), count // 2))]
    sets = [*found.sets, *set_figures.over_splits(pools, methods, alphas, seed)]
    return found.replace(estimators=estimators, sets=sets, notes=notes)


def _estimator(
    blind: Sequence[tuple[Recording, float]], like: EstimatorFigures, seed: int
) -> EstimatorFigures | None:
    failed = np.array([not each.success for each, _ in blind], np.bool_)
    scores = np.array([failure for _, failure in blind], np.float64)
    if (auroc := metrics.auroc(failed, scores)) is None:
        return None
    systems = [each.run.system or "" for each, _ in blind]
    return EstimatorFigures(
        auroc=auroc,
        interval=metrics.auroc_interval(failed, scores, [each.task_key for each, _ in blind], seed),
        auroc_within_system=metrics.auroc_within(failed, scores, systems),
        auprc=metrics.auprc(failed, scores),
        prr=metrics.prr(failed, scores),
        auroc_by_prefix=dict.fromkeys(like.auroc_by_prefix),  # it reads only whole runs
        auroc_by_system={
            system: metrics.auroc(failed[own], scores[own])
            for system in sorted(set(systems))
            for own in [np.array(systems) == system]
        },
        step_auroc=None,
    )
