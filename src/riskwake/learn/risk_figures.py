"""Figures for predicting failure, from runs whose outcome or steps are labelled."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from riskwake.learn import metrics
from riskwake.learn.figures import (
    AlarmFigures,
    CalibrationFigures,
    EstimatorFigures,
    SystemFigures,
)
from riskwake.learn.regression import Flags
from riskwake.learn.series import RISK, UNUSUAL, Trial

PREFIXES = (1, 2, 4, 8, 12, 16, 24, 32)


def _judged(trials: Sequence[Trial]) -> tuple[list[Trial], Flags]:
    judged = [trial for trial in trials if trial.example.failed is not None]
    return judged, np.array([trial.example.failed for trial in judged], np.bool_)


def _system(trial: Trial) -> str:
    return trial.example.recording.run.system or ""


def estimators(trials: Sequence[Trial], seed: int) -> dict[str, EstimatorFigures]:
    """Of those that every fold has, and that the labels can measure."""
    names = [name for name in trials[0].series if all(name in t.series for t in trials)]
    found = {name: _estimator(trials, name, seed) for name in names}
    return {name: f for name, f in found.items() if (f.auroc, f.step_auroc) != (None, None)}


def _estimator(trials: Sequence[Trial], name: str, seed: int) -> EstimatorFigures:
    judged, failed = _judged(trials)
    series = [trial.series[name].of_run for trial in judged]
    scores = np.array([values[-1] for values in series], np.float64)
    systems, tasks = list(map(_system, judged)), [trial.example.task for trial in judged]
    wrong, step_scores = (
        np.array(
            [
                (node.wrong, score)
                for trial in trials
                for node, score in zip(trial.example.nodes, trial.series[name].of_step, strict=True)
                if node.wrong is not None
            ],
            np.float64,
        )
        .reshape(-1, 2)
        .T
    )
    overall = metrics.auroc(failed, scores)
    defined = overall is not None
    return EstimatorFigures(
        auroc=overall,
        interval=metrics.auroc_interval(failed, scores, tasks, seed) if defined else None,
        auroc_within_system=metrics.auroc_within(failed, scores, systems) if defined else None,
        auprc=metrics.auprc(failed, scores) if defined else None,
        prr=metrics.prr(failed, scores) if defined else None,
        auroc_by_prefix={
            count: metrics.auroc(failed, np.array([values[:count][-1] for values in series]))
            for count in PREFIXES
            if count < max(map(len, series), default=0)
        },
        auroc_by_system={
            system: metrics.auroc(failed[own], scores[own])
            for system in sorted(set(systems))
            for own in [np.array(systems) == system]
        },
        step_auroc=metrics.auroc(wrong > 0, step_scores),
    )


def calibration(trials: Sequence[Trial]) -> CalibrationFigures | None:
    judged, failed = _judged([trial for trial in trials if trial.assessments[-1].calibrated])
    if not judged:
        return None
    series = [trial.series[RISK].of_run for trial in judged]
    ends = np.array([values[-1] for values in series])
    return CalibrationFigures(
        error=metrics.calibration_error(failed, ends),
        error_all_steps=metrics.calibration_error(
            np.repeat(failed, list(map(len, series))), np.concatenate(series)
        ),
        curve=metrics.reliability(failed, ends),
    )


def alarms(trials: Sequence[Trial]) -> dict[str, AlarmFigures]:
    judged, _ = _judged(trials)
    found = {}
    for name in dict.fromkeys(name for trial in judged for name in trial.alarms):
        armed = [(trial, trial.alarms[name]) for trial in judged if name in trial.alarms]
        bad = [(len(trial.assessments), step) for trial, step in armed if trial.example.failed]
        found[name] = AlarmFigures(
            false_alarms=_mean([step is not None for t, step in armed if not t.example.failed]),
            caught=_mean([step is not None for _, step in bad]),
            steps_ahead=_mean([length - 1 - step for length, step in bad if step is not None]),
        )
    return found


def unusual(trials: Sequence[Trial]) -> float | None:
    return _mean([t.alarms[UNUSUAL] is not None for t in trials if UNUSUAL in t.alarms])


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def systems(trials: Sequence[Trial]) -> dict[str, SystemFigures]:
    judged, _ = _judged(trials)
    found = {}
    for system in sorted(set(map(_system, judged))):
        own = [trial for trial in judged if _system(trial) == system]
        calibrated = calibration(own)
        found[system] = SystemFigures(
            runs=len(own),
            failures=sum(bool(trial.example.failed) for trial in own),
            calibration_error=calibrated.error if calibrated else None,
            alarm=alarms(own).get(RISK),
        )
    return found
