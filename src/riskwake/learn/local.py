"""Fits `local`: from step labels where there are enough, or else from outcomes."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from riskwake.learn.examples import Example, Node
from riskwake.learn.metrics import auroc
from riskwake.learn.regression import Flags, Scaling, minimise
from riskwake.learn.splits import FOLDS
from riskwake.learn.stacking import Fitted, Table, stack
from riskwake.learn.vocabulary import matrix_of, vocabulary_of
from riskwake.risk import step_features
from riskwake.risk.arrays import Floats, Ints, logit, sigmoid
from riskwake.risk.estimators import Estimate

MIN_TASKS = 10
"""With a right step, and with a wrong one."""
_MAX_STEPS = 20_000
_OUTCOME_PENALTY = 30.0
_CLEAR_GAIN, _WORTH_HAVING = 0.05, 0.7  # in AUROC


class AgentStep(NamedTuple):
    example: Example
    node: Node
    row: Floats
    unfitted: float


def agent_steps(example: Example, estimates: Sequence[Estimate]) -> list[AgentStep]:
    return [
        AgentStep(example, node, estimate.row, estimate.local)
        for node, estimate in zip(example.nodes, estimates, strict=True)
        if node.step.kind == "agent" and estimate.row is not None
    ]


def on_their_own(steps: Sequence[AgentStep]) -> list[AgentStep]:
    """The labelled steps with no wrong parent. Another's error says nothing of one's own."""
    return [
        step
        for step in steps
        if step.node.wrong is not None
        and not any(step.example.nodes[parent.position].wrong for parent in step.node.parents)
    ]


def from_step_labels(
    steps: Sequence[AgentStep], folds: Mapping[str, int], seed: int, trees: int
) -> Fitted:
    steps = random.Random(seed).sample(steps, min(len(steps), _MAX_STEPS))
    said = [(step.example.task, step.node.step.text.terms) for step in steps]
    vocabulary = vocabulary_of(said)
    table = Table(
        names=step_features.NAMES,
        rows=np.array([step.row for step in steps]),
        vocabulary=vocabulary,
        wording=matrix_of([vocabulary.vector(terms) for _, terms in said], vocabulary),
        targets=np.array([step.node.wrong for step in steps]),
        weights=np.ones(len(steps)),
        folds=np.array([folds[task] for task, _ in said]),
    )
    return stack(table, seed, tree_count=trees)[0]


def from_outcomes(steps: Sequence[AgentStep], folds: Mapping[str, int]) -> Fitted | None:
    """Supposes that a run fails exactly when one of its agents' steps errs.

    That is often far from true, so it is None unless it clearly beats the unfitted local risk.
    """
    rows = np.array([step.row for step in steps])
    scaling = Scaling.of(rows)
    scaled = scaling.apply(rows)
    numbers = {example: n for n, example in enumerate(dict.fromkeys(s.example for s in steps))}
    runs = np.array([numbers[step.example] for step in steps])
    failed = np.array([bool(example.failed) for example in numbers])
    fold_of_row = np.array([folds[step.example.task] for step in steps])
    models = np.array(
        [_noisy_or(scaled[fold_of_row != k], runs[fold_of_row != k], failed) for k in range(FOLDS)]
    )
    held_out = (scaled * models[fold_of_row, :-1]).sum(1) + models[fold_of_row, -1]
    fitted, unfitted = (
        auroc(failed, np.bincount(runs, np.logaddexp(0, logits)).astype(np.float64)) or 0.0
        for logits in (held_out, logit([step.unfitted for step in steps]))
    )
    if fitted < max(unfitted + _CLEAR_GAIN, _WORTH_HAVING):
        return None
    whole, *by_fold = (scaling.unscaled(t[:-1], t[-1]) for t in (models.mean(0), *models))
    return Fitted(scaling.columns(step_features.NAMES), whole, list(by_fold))


def _noisy_or(rows: Floats, runs: Ints, failed: Flags) -> Floats:
    present, runs = np.unique(runs, return_inverse=True)
    failed = failed[present]

    def loss(theta: Floats) -> tuple[float, Floats]:
        slopes = theta[:-1]
        logits = rows @ slopes + theta[-1]
        hazard = np.bincount(runs, np.logaddexp(0, logits)) + 1e-9
        failure = -np.expm1(-hazard)
        value = np.where(failed, -np.log(failure), hazard).sum()
        errors = np.where(failed, 1 - 1 / failure, 1.0)[runs] * sigmoid(logits)
        gradient = np.append(errors @ rows + _OUTCOME_PENALTY * slopes, errors.sum())
        return float(value + _OUTCOME_PENALTY / 2 * slopes @ slopes), gradient

    return minimise(loss, np.append(np.zeros(rows.shape[1]), logit(failed.sum() / len(rows))))
