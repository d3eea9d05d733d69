"""Fits an app's baseline: what its traffic usually looks like, and what any outcomes add to that.

It starts from the default weights and moves only as far as the data pushes it, so no run and no
label is too few.
"""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskwake.learn.alarm import alarm_threshold
from riskwake.learn.examples import Example, HeldOut
from riskwake.learn.regression import log_loss, minimise
from riskwake.learn.splits import FOLDS, folds_of
from riskwake.risk.arrays import Floats, logit, sigmoid
from riskwake.risk.baseline import NEIGHBOURS, Baseline, Usual, default_logit, log_distance, to_risk
from riskwake.risk.run_features import NAMES

MIN_TASKS = 2 * NEIGHBOURS
"""To tell what is usual."""
MAX_RUNS = 2_000
_USUAL_RUNS = 256
_PREFIX_SHARE = 0.5
_DISTANCE_SHARE = 0.5
"""Of the default score's part, each in units of its own spread."""
_USUAL_LOGIT, _LOGIT_SPREAD = -1.4, 0.8
_MIN_SPREAD = 0.25
"""Keeps a column that hardly varies from swamping the rest when it does."""
# Prior variances of what outcomes may change, in logits.
_OF_COLUMNS, _OF_SCORES, _OF_BIAS = 0.5, 0.1, 2.0
_TIE = 1e-6
_DEFAULT, _DISTANCE = np.eye(len(NAMES) + 2)[-2:]
"""Weights that pick those two scores from the end of a row."""


class TrafficFit(NamedTuple):
    baseline: Baseline
    unusual_threshold: float | None
    held_out: HeldOut
    """Of the judged runs. Empty without a failure rate."""


class _Reference:
    """The usual runs, each at its end and some part of the way, since runs are scored live."""

    def __init__(self, examples: Sequence[Example], rng: random.Random) -> None:
        runs = _spread_over_tasks(examples, rng)[:_USUAL_RUNS]
        picked = [(run, -1) for run in runs]
        long = [run for run in runs if len(run.rows) > 1]
        picked += [
            (run, rng.randrange(len(run.rows) - 1))
            for run in long[: round(_PREFIX_SHARE * len(long))]
        ]
        self.usual = Usual(np.array([run.rows[index] for run, index in picked]))
        self._tasks = np.array([hash(run.task) for run, _ in picked])

    def distances(self, example: Example) -> Floats:
        """After each step, and to other tasks' runs alone, as for a task that is new."""
        squares = self.usual.squared_distances(example.rows.astype(np.float64))
        return log_distance(squares[:, self._tasks != hash(example.task)])


def fit_traffic(
    examples: Sequence[Example], share: float, seed: int, failure_rate: float | None
) -> TrafficFit | None:
    """`share` of the runs are to be unusual. None if there is nothing to learn from.

    With the app's `failure_rate`, the result is a probability. Without it, outcomes change the
    order of runs but not the level, since a few labels are no fair sample.
    """
    rng = random.Random(seed)
    judged = [example for example in examples if example.failed is not None]
    judged = rng.sample(judged, min(len(judged), MAX_RUNS))
    traffic = rng.sample(list(examples), min(len(examples), MAX_RUNS))
    not_failed = [example for example in examples if not example.failed]
    usual = next((runs for runs in (not_failed, examples) if _tasks(runs) >= MIN_TASKS), None)
    if usual is None and not judged:
        return None
    reference = _Reference(usual, rng) if usual else None
    scores = {
        run: np.column_stack(
            (
                list(map(default_logit, run.rows)),
                reference.distances(run) if reference else np.zeros(len(run.rows)),
            )
        )
        for run in {*traffic, *judged}
    }

    def ends(runs: Sequence[Example]) -> Floats:
        return np.array([(*run.rows[-1], *scores[run][-1]) for run in runs])

    rows = ends(traffic)
    start = _unlabelled(rows) if reference else (_DEFAULT, 0.0)
    weights, bias = _taught(start, rows, ends(judged), judged, failure_rate) if judged else start
    held_out: HeldOut = {}
    fold_of = folds_of((run.task for run in judged), seed, "baseline")
    for fold in range(FOLDS) if failure_rate is not None and len(fold_of) >= FOLDS else ():
        seen = [run for run in judged if fold_of[run.task] != fold]
        unseen = [run for run in judged if fold_of[run.task] == fold]
        slopes, level = _taught(start, rows, ends(seen), seen, failure_rate)
        held_out |= zip(unseen, (ends(unseen) @ slopes + level).tolist(), strict=True)
    usual_rows = reference.usual if reference else None
    baseline = Baseline(weights[:-2], bias, float(weights[-2]), float(weights[-1]), usual_rows)
    if reference is None:
        return TrafficFit(baseline, None, held_out)
    peaks = [
        (run.task, to_risk(bias + (np.column_stack((run.rows, scores[run])) @ weights).max()))
        for run in traffic
    ]
    threshold = alarm_threshold(peaks, share)
    return TrafficFit(baseline, None if threshold is None else min(1.0, threshold + _TIE), held_out)


def _tasks(examples: Sequence[Example]) -> int:
    return len({example.task for example in examples})


def _spread_over_tasks(examples: Sequence[Example], rng: random.Random) -> list[Example]:
    """At random, but with one run of every task before a second of any."""
    seen: Counter[str] = Counter()

    def trial(example: Example) -> int:
        seen[example.task] += 1
        return seen[example.task]

    return sorted(rng.sample(list(examples), len(examples)), key=trial)


def _standardised(rows: Floats, weights: Floats) -> Floats:
    return weights / max(float((rows @ weights).std()), _MIN_SPREAD)


def _unlabelled(rows: Floats) -> tuple[Floats, float]:
    """The default score and the distance together, scaled so that a usual run scores low."""
    default, distance = (_standardised(rows, weights) for weights in (_DEFAULT, _DISTANCE))
    both = default + _DISTANCE_SHARE * distance
    weights = _LOGIT_SPREAD * both / max(float((rows @ both).std()), 1.0)
    return weights, _USUAL_LOGIT - float((rows @ weights).mean())


def _taught(
    model: tuple[Floats, float],
    traffic: Floats,
    rows: Floats,
    runs: Sequence[Example],
    failure_rate: float | None,
) -> tuple[Floats, float]:
    """Bayesian logistic regression around the given weights and bias. `rows` are the runs' ends."""
    (weights, bias), failed = model, np.array([run.failed for run in runs])
    spread = np.maximum(traffic.std(0), _MIN_SPREAD)
    varying = max(float((traffic.var(0) / spread**2).sum()), 1.0)
    # Each direction is scaled so that a step of 1 along it is one prior standard deviation.
    directions = np.column_stack(
        (
            np.diag((_OF_COLUMNS / varying) ** 0.5 / spread),
            *(_OF_SCORES**0.5 * _standardised(traffic, w) for w in (_DEFAULT, _DISTANCE)),
        )
    )
    moves = np.column_stack(((rows - traffic.mean(0)) @ directions, np.full(len(rows), 1.0)))
    moves[:, -1] *= _OF_BIAS**0.5
    start, ones = rows @ weights + bias, np.ones(len(rows))

    def loss(theta: Floats) -> tuple[float, Floats]:
        logits = start + moves @ theta
        value = log_loss(logits, failed > 0, ones) + float(theta @ theta) / 2
        return value, (sigmoid(logits) - failed) @ moves + theta

    theta = minimise(loss, np.zeros(moves.shape[1]))
    moved = directions @ theta[:-1]
    bias -= float(traffic.mean(0) @ moved)
    if failure_rate is not None:
        bias += float(theta[-1] * _OF_BIAS**0.5 + logit(failure_rate) - logit(failed.mean()))
    return weights + moved, bias
