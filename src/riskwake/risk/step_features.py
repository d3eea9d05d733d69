"""Describes a step in numbers, from itself and the steps before it: what fitted models read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskwake.risk.arrays import Floats
from riskwake.risk.features import Features, Passage, reuse
from riskwake.risk.grounding import Grounding, Grounds
from riskwake.risk.habits import Habit, Habits
from riskwake.risk.rupa import Reading, fault, similarity
from riskwake.risk.tokens import Hesitation

_AGENT_CUES = ("objection", "apology", "refusal", "hedge", "branch", "error")
_USER_CUES = ("objection", "consent", "displeasure", "thanks", "branch", "refusal")
_MAX_SENDERS = 6


class Sender(NamedTuple):
    step: Features
    acceptance: float | None


class _Shape(NamedTuple):
    is_agent: float
    is_tool: float
    is_user: float
    agent_length: float
    user_length: float
    tool_length: float
    values: float
    calls: float
    talks_and_calls: float
    agent_asks: float
    user_asks: float
    error: float
    empty: float
    fault: float
    goal_gap: float
    carried: float
    uncertainty: float


class _Agreement(NamedTuple):
    parents: float = 0.0
    after_error: float = 0.0
    rejection: float = 0.0
    reuse: float = 0.0
    likeness_to_parents: float = 0.0
    disagreement: float = 0.0
    other_conclusion: float = 0.0
    other_result: float = 0.0


NAMES = (
    *_Shape._fields,
    *_Agreement._fields,
    *Hesitation._fields,
    *Habit._fields,
    *Grounds._fields,
    *(f"agent_{cue}" for cue in _AGENT_CUES),
    *(f"user_{cue}" for cue in _USER_CUES),
)


class StepFeatures:
    def __init__(self, goal: Passage | None) -> None:
        self._habits, self._grounding = Habits(goal), Grounding(goal)
        self._speaker: Features | None = None
        self._other_speaker: Features | None = None

    def read(self, step: Features, senders: Sequence[Sender], rupa: Reading | None) -> Floats:
        """In the order of `NAMES`. Changes nothing."""
        cues, is_agent, is_user = step.text.cues, step.kind == "agent", step.kind == "user"
        return np.array(
            (
                *_shape(step, rupa),
                *(self._agreement(step, senders) if is_agent else _Agreement()),
                *step.hesitation,
                *self._habits.read(step),
                *map(math.log1p, self._grounding.read(step)),
                *(is_agent and cue in cues for cue in _AGENT_CUES),
                *(is_user and cue in cues for cue in _USER_CUES),
            ),
            np.float64,
        )

    def add(self, step: Features) -> None:
        self._habits.add(step)
        self._grounding.add(step)
        if step.kind == "agent":
            self._speaker, self._other_speaker = step, self._peer(step)

    def _peer(self, step: Features) -> Features | None:
        """The latest message of another agent."""
        same = self._speaker is not None and self._speaker.agent == step.agent
        return self._other_speaker if same else self._speaker

    def _agreement(self, step: Features, senders: Sequence[Sender]) -> _Agreement:
        latest, peer = senders[-_MAX_SENDERS:], self._peer(step)
        count = max(1, len(latest))
        stated = [sender.acceptance for sender in senders if sender.acceptance is not None]
        own = _Agreement(
            parents=math.log1p(len(senders)),
            after_error=any(sender.step.error for sender in senders),
            rejection=1 - min(stated, default=1),
            reuse=sum(reuse(sender.step, step) for sender in latest) / count,
            likeness_to_parents=sum(similarity(s.step.passage, step.passage) for s in latest)
            / count,
        )
        if peer is None:
            return own
        return own._replace(
            disagreement=1 - similarity(peer.passage, step.passage),
            other_conclusion=len(step.conclusion ^ peer.conclusion)
            / max(1, len(step.conclusion | peer.conclusion)),
            other_result=step.text.values[-1:] != peer.text.values[-1:],
        )


def _shape(step: Features, rupa: Reading | None) -> _Shape:
    is_agent, is_tool, is_user = (step.kind == kind for kind in ("agent", "tool", "user"))
    length = math.log1p(step.text.length / 20)
    return _Shape(
        is_agent=is_agent,
        is_tool=is_tool,
        is_user=is_user,
        agent_length=is_agent * length,
        user_length=is_user * length,
        tool_length=is_tool * length,
        values=is_agent * math.log1p(len(step.text.values)),
        calls=math.log1p(len(step.calls)),
        talks_and_calls=bool(step.calls and step.conclusion),
        agent_asks=is_agent and step.asks,
        user_asks=is_user and step.asks,
        error=step.error,
        empty=step.empty,
        fault=fault(step),
        goal_gap=rupa.goal_gap if rupa else 0.0,
        carried=step.carried,
        uncertainty=step.uncertainty[1] if step.uncertainty else 0.0,
    )
