"""Why a step has the risk that it has."""

import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

from riskwake.model.assessment import Assessment
from riskwake.model.step import Step

_UNSURE_BELOW = 0.7
_SIGNALS = {
    "verbalised": "the confidence that it stated",
    "msp": "its tokens' probabilities",
    "topk_entropy": "the entropy of its likeliest tokens",
    "entropy": "its tokens' entropy",
    "fitted": "the profile's fitted model",
    "finding": "its findings",
    "error": "its error",
    "repeated_call": "repeating an earlier tool call",
    "empty": "its empty result",
    "prior": "a default, as its model gave no signal",
    "none": "no sign of trouble",
}
_RELATIONS = {
    "sequential": "follows the step before",
    "latest": "answers the latest input",
    "feedback": "follows a troubled tool result",
    "repetition": "repeats an earlier step",
    "parallel": "branches off to try something else",
    "progression": "carries earlier work on",
    "goal": "strays from the task's words",
}


class Inheritance(NamedTuple):
    parent: Assessment
    evidence: str | None
    acceptance: float | None
    passed_on: float


class Explanation(NamedTuple):
    source: str
    parents: list[Inheritance]
    """The most that was passed on comes first."""
    inherited: float
    relations: list[tuple[str, str]]
    unsure_tokens: list[tuple[str, float]]


def explain(step: Step, scores: Assessment, by_index: Mapping[int, Assessment]) -> Explanation:
    """Parents that share an ancestor each pass it on, and the default `risk` counts it once."""
    edges = {edge.parent: edge for edge in reversed(step.edges)}
    parents = []
    for parent in (by_index[index] for index in scores.parents if index in by_index):
        edge = edges.get(parent.id)
        acceptance = edge.acceptance if edge else None
        passed_on = parent.risk * (1 if acceptance is None else acceptance)
        parents.append(Inheritance(parent, edge.evidence if edge else None, acceptance, passed_on))
    return Explanation(
        source=_SIGNALS.get(scores.signal, scores.signal),
        parents=sorted(parents, key=lambda each: -each.passed_on),
        inherited=max(0, 1 - (1 - scores.risk) / (1 - scores.local)) if scores.local < 1 else 0,
        relations=[(name, _RELATIONS.get(name, "")) for name in scores.relations],
        unsure_tokens=_unsure_tokens(step),
    )


def _unsure_tokens(step: Step) -> list[tuple[str, float]]:
    if step.signals is None:
        return []
    tokens = zip(step.signals.token_logprobs or (), step.signals.tokens or (), strict=False)
    chances = ((token, math.exp(logprob)) for logprob, token in heapq.nsmallest(5, tokens))
    return [(token, chance) for token, chance in chances if chance < _UNSURE_BELOW]
