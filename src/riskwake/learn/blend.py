"""Fits `run_risk`: the chance of failure given the steps so far, from outcomes alone."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from riskwake.learn.examples import Example, HeldOut
from riskwake.learn.stacking import Fitted, Table, stack
from riskwake.learn.vocabulary import matrix_of, vocabulary_of
from riskwake.model.assessment import Assessment
from riskwake.risk import summary
from riskwake.risk.arrays import Floats
from riskwake.risk.blend import ANYWHERE, AT_END, IS_END
from riskwake.risk.scorer import RunScorer
from riskwake.risk.wording import Wording

MIN_TASKS = 10
"""Of each outcome."""
_PREFIXES = 6
_MAX_RUNS = 5_000


class Replay(NamedTuple):
    """A run scored by models that were not fitted on its task."""

    example: Example
    assessments: list[Assessment]
    summaries: dict[int, Floats]
    """At the last step, and at a few others picked at random."""


def replay(example: Example, scorer: RunScorer, rng: random.Random) -> Replay:
    last = len(example.nodes) - 1
    picked = {last, *rng.sample(range(last), min(last, _PREFIXES))}
    assessments, summaries = [], {}
    for index, (step, parents, _) in enumerate(example.nodes):
        assessment, estimate = scorer.observe(step, parents)
        assessments.append(assessment)
        if index in picked and estimate.row is not None:
            summaries[index] = scorer.summary.row()
    return Replay(example, assessments, summaries)


def fit_blend(
    replays: Sequence[Replay], folds: Mapping[str, int], failure_rate: float, seed: int, trees: int
) -> tuple[dict[str, Fitted], HeldOut]:
    """`failure_rate` is that of all runs, since calibration may have taken more failures."""
    replays = random.Random(seed).sample(replays, min(len(replays), _MAX_RUNS))
    table = _table(replays, folds, failure_rate)
    ends = np.array([i == len(run.example.nodes) - 1 for run in replays for i in run.summaries])
    ended = [run.example for run in replays if len(run.example.nodes) - 1 in run.summaries]
    anywhere, logits = stack(table, seed, anchor="answer_risk", tree_count=trees)
    heads, logits = {AT_END: anywhere}, logits[ends]
    if min(len(set(table.folds[rows])) for rows in (ends, ~ends)) > 1:
        at_end, logits = stack(table.only(ends), seed, anchor="answer_risk", tree_count=trees)
        is_end, _ = stack(table._replace(targets=ends), seed, tree_count=0)
        heads = {AT_END: at_end, ANYWHERE: anywhere, IS_END: is_end}
    return heads, dict(zip(ended, logits.tolist(), strict=True))


def _table(replays: Sequence[Replay], folds: Mapping[str, int], failure_rate: float) -> Table:
    vocabulary = vocabulary_of(
        (run.example.task, node.step.speech) for run in replays for node in run.example.nodes
    )
    mean_earlier = np.mean([len(run.example.nodes) - 1 for run in replays])
    failed = np.mean([bool(run.example.failed) for run in replays])
    rows, vectors, targets, weights, fold_of_row = [], [], [], [], []
    for example, _, summaries in replays:
        wording, last = Wording(vocabulary), len(example.nodes) - 1
        balance = failure_rate / failed if example.failed else (1 - failure_rate) / (1 - failed)
        for index, node in enumerate(example.nodes):
            wording.add(node.step.speech)
            if index in summaries:
                rows.append(summaries[index])
                vectors.append(wording.vector())
                targets.append(example.failed)
                # Ends weigh as much as all earlier steps together, and each of those the same.
                share = 1 if index == last else last / min(last, _PREFIXES) / mean_earlier
                weights.append(balance * share)
                fold_of_row.append(folds[example.task])
    return Table(
        names=summary.NAMES,
        rows=np.array(rows),
        vocabulary=vocabulary,
        wording=matrix_of(vectors, vocabulary),
        targets=np.array(targets),
        weights=np.array(weights),
        folds=np.array(fold_of_row),
    )
