"""RUPA's behavioural features: is the agent drifting, looping or stuck?"""

from collections import deque
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from riskwake.risk.features import Features, Passage
from riskwake.risk.rupa import MOMENTUM_DECAY, WINDOW, call_overlap, fault
from riskwake.risk.text import Digest

_NOTHING = Digest("")


class Habit(NamedTuple):
    momentum: float = 0.0
    repetition: float = 0.0
    instability: float = 0.0
    stagnation: float = 0.0
    request_gap: float = 0.0


class Habits:
    def __init__(self, goal: Passage | None) -> None:
        self._goal = goal.text if goal else _NOTHING
        self._request = _NOTHING
        self._turns: deque[Features] = deque(maxlen=WINDOW)
        self._results: deque[Features] = deque(maxlen=WINDOW)

    def read(self, step: Features) -> Habit:
        if step.kind != "agent":
            return Habit()
        words, recent = step.text.words, list(self._turns)[-4:]
        seen = reduce(or_, (turn.text.words for turn in recent), 0)
        same_mode = sum(bool(turn.calls) == bool(step.calls) for turn in recent)
        return Habit(
            momentum=_momentum([turn.entropy for turn in (*self._turns, step)]),
            repetition=max((call_overlap(turn, step) for turn in self._turns), default=0.0),
            instability=self._instability(),
            stagnation=0.7 * step.text.share_in(seen) + 0.3 * same_mode / max(1, len(recent)),
            request_gap=1
            - 0.55 * self._goal.share_in(words)
            - 0.45 * self._request.share_in(words),
        )

    def add(self, step: Features) -> None:
        if step.kind == "user":
            self._request = step.text
        else:
            (self._turns if step.kind == "agent" else self._results).append(step)

    def _instability(self) -> float:
        results = self._results
        if not results:
            return 0.0
        last_two = {(r.text.words, r.text.values) for r in list(results)[-2:]}
        stuck = len(results) > 1 and len(last_two) == 1
        return min(1.0, sum(map(fault, results)) / len(results) + 0.25 * stuck)


def _momentum(entropies: list[float]) -> float:
    if len(entropies) == 1 or not any(entropies):
        return min(1.0, entropies[0])
    rises = [max(0.0, after - before) for before, after in pairwise(entropies)]
    return min(1.0, 0.7 * _decayed_mean(entropies) + 0.3 * _decayed_mean(rises))


def _decayed_mean(values: list[float]) -> float:
    total = weight = 0.0
    for value in values:
        total, weight = MOMENTUM_DECAY * total + value, MOMENTUM_DECAY * weight + 1
    return total / weight
