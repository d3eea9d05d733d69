"""RUPA, in its paper's form: uncertainty that travels along typed relations between steps."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

from riskwake.risk.features import Features, Passage

BASES = {
    "sequential": 0.35,
    "latest": 0.75,
    "feedback": 0.85,
    "repetition": 0.95,
    "parallel": 0.45,
    "progression": 0.65,
}
WINDOW = 5
DECAY, MOMENTUM_DECAY = 0.8, 0.75
GRAPH_SHARE, MOMENTUM_SHARE = 0.7, 0.3
MAX_STORED = 1.5  # the two shares sum to 1, so without a cap risk grows without bound
_EPSILON = 1e-8


class _Node(NamedTuple):
    position: int
    step: Features
    stored: float


Relation = tuple[str, _Node, float]
"""Its name, the earlier step, and its strength."""


class Reading(NamedTuple):
    """RUPA's view of one agent step."""

    risk: float
    goal_gap: float
    relations: tuple[Relation, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the relations that fired. The goal's counts when the step strays from it."""
        names = tuple({name: None for name, _, _ in self.relations})
        return (*names, "goal") if names and self.goal_gap else names


def similarity(one: Passage, other: Passage) -> float:
    if one.embedding is None or other.embedding is None:
        return one.text.jaccard(other.text)
    return min(1.0, max(0.0, float(one.embedding @ other.embedding)))


def call_overlap(one: Features, other: Features) -> float:
    shared = len(one.signatures & other.signatures)
    return shared / len(one.signatures | other.signatures) if shared else 0.0


def fault(step: Features) -> float:
    """The environment's signal: how unusable a tool's result is."""
    if step.kind != "tool":
        return 0.0
    text = step.text
    if step.error or "error" in text.cues or (step.empty and not text.length):
        return 1.0
    return 0.8 if text.length and not (text.words or text.values) else 0.0


class Rupa:
    def __init__(self, goal: Passage | None, reliability: Mapping[str, float]) -> None:
        self._goal, self._reliability = goal, reliability
        self._window: deque[_Node] = deque(maxlen=WINDOW)
        self._latest: _Node | None = None
        self._count = self._agent_steps = 0
        self._momentum = self._momentum_weight = self._total = 0.0

    @property
    def prefix(self) -> float | None:
        """The mean risk so far. After the last step it is the trajectory's."""
        return self._total / self._agent_steps if self._agent_steps else None

    def read(self, step: Features) -> Reading | None:
        """Scores a candidate for the next step, if it is an agent's. Changes nothing."""
        if step.kind != "agent":
            return None
        known = self._goal is not None and "text" in step.inputs
        gap = 1 - similarity(step.passage, self._goal) if self._goal and known else 0.0
        relations = tuple(self._relations(step))
        weighted = total = 0.0
        for name, source, strength in relations:
            age = self._count - source.position - 1
            weight = self._reliability.get(name, 1.0) * strength * DECAY**age
            weighted += weight * (source.stored + gap)
            total += weight
        graph = weighted / (total + _EPSILON)
        momentum = self._momentum / (self._momentum_weight + _EPSILON)
        risk = step.entropy + GRAPH_SHARE * graph + MOMENTUM_SHARE * momentum
        return Reading(risk, gap, relations)

    def add(self, step: Features, reading: Reading | None) -> None:
        node = _Node(self._count, step, min(reading.risk, MAX_STORED) if reading else fault(step))
        if reading:
            self._total += reading.risk
            self._agent_steps += 1
        else:
            self._latest = node
        if self._goal is None and step.kind == "user" and step.text.length:
            self._goal = step.passage
        self._window.append(node)
        self._count += 1
        self._momentum = MOMENTUM_DECAY * (self._momentum + node.stored)
        self._momentum_weight = MOMENTUM_DECAY * (self._momentum_weight + 1)

    def _relations(self, step: Features) -> Iterator[Relation]:
        if self._window:
            yield "sequential", self._window[-1], BASES["sequential"]
        if self._latest:
            yield "latest", self._latest, BASES["latest"]
        for node in self._window:
            if found := _match(node, step):
                yield found[0], node, BASES[found[0]] * found[1]


def _match(node: _Node, step: Features) -> tuple[str, float] | None:
    source = node.step
    alike = similarity(source.passage, step.passage)
    if source.kind == "tool" and node.stored:
        return "feedback", 0.55 + 0.45 * max(node.stored, alike)
    same_calls = call_overlap(source, step) if step.signatures else 0.0
    same_mode = bool(source.calls) == bool(step.calls)
    if same_calls >= 0.8 or (alike >= 0.65 and same_mode):
        return "repetition", max(alike, same_calls)
    if "branch" in step.text.cues and alike < 0.45:
        return "parallel", 1 - alike
    if alike < 0.2:
        return None
    continues = "continuation" in step.text.cues or "continuation" in source.text.cues
    if continues or same_mode or source.kind == "user":
        return "progression", 0.35 + 0.65 * alike
    return None


def reliability(strengths: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Relations whose strength varies more say more, and so weigh more."""
    odds = {
        name: math.exp(pvariance(seen) / (fmean(seen) + _EPSILON) if seen else 0.0)
        for name in BASES
        for seen in [strengths.get(name, ())]
    }
    return {name: len(BASES) * value / sum(odds.values()) for name, value in odds.items()}
