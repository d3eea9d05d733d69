"""Recorded runs, digested once and replayed as often as a fit needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskwake.engine.ordering import canonical_order, parents_of
from riskwake.learn.fitting import FitLog
from riskwake.locate.scoring import Trace, trace_of
from riskwake.model.assessment import Assessment
from riskwake.model.label import Origin
from riskwake.model.recording import Recording
from riskwake.risk.arrays import Floats
from riskwake.risk.estimators import Estimate, Parent
from riskwake.risk.features import Features, Passage
from riskwake.risk.scorer import RiskModel, RunScorer


class Node(NamedTuple):
    step: Features
    parents: list[Parent]
    wrong: bool | None


@dataclass(frozen=True, eq=False)
class Example:
    recording: Recording
    goal: Passage | None
    nodes: list[Node]
    """In the order of scoring."""

    @property
    def task(self) -> str:
        return self.recording.task_key

    @property
    def failed(self) -> bool | None:
        return None if self.recording.success is None else not self.recording.success

    def decisive(self, origin: Origin) -> int | None:
        """The position among the nodes of a failure's decisive step."""
        index = self.recording.decisive(origin)
        if index is None or self.failed is False:
            return None
        return [node.step.id for node in self.nodes].index(self.recording.steps[index].id)

    def trace(self, assessments: Sequence[Assessment]) -> Trace:
        return trace_of(self.recording.run.task, self.recording.steps, assessments)

    def assess(self, model: RiskModel) -> list[Assessment]:
        scorer = model.resume(self.goal)
        return [scorer.score(step, parents) for step, parents, _ in self.nodes]

    @cached_property
    def rows(self) -> Floats:
        """The run's features after each step. No profile changes them."""
        scorer, rows = RiskModel().resume(self.goal), []
        for step, parents, _ in self.nodes:
            scorer.observe(step, parents)
            rows.append(scorer.run_features.row.astype(np.float32))
        return np.array(rows)

    def replay(self, scorer: RunScorer) -> list[Estimate]:
        return [scorer.observe(step, parents)[1] for step, parents, _ in self.nodes]


HeldOut = dict[Example, float]
"""Each run's logit of failure at its end, from a model that was fitted without its task."""


def examples_of(recordings: Sequence[Recording], model: RiskModel, log: FitLog) -> list[Example]:
    """Sorted, so that the order of the files changes nothing. Runs with no steps are left out."""
    ordered = sorted((r for r in recordings if r.steps), key=lambda r: (r.task_key, r.run.id))
    return [_example(recording, model) for recording in log.progress(ordered, "Reading text")]


def _example(recording: Recording, model: RiskModel) -> Example:
    wrong = {lb.step_id: lb.says == "wrong" for lb in recording.labels if lb.says != "decisive"}
    features = {step.id: step for step in reversed(model.features(recording.steps))}
    positions: dict[str, int] = {}
    nodes = []
    for step in canonical_order(features):
        nodes.append(Node(step, parents_of(step, positions), wrong.get(step.id)))
        positions[step.id] = len(positions)
    return Example(recording, model.goal(recording.run.task), nodes)
