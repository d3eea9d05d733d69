"""The run so far, in columns that mean the same in every app and need nothing fitted.

Each is scaled to about the same spread, since a distance weighs them alike.
"""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from riskwake.risk.arrays import Floats
from riskwake.risk.features import Features
from riskwake.risk.findings.rules import MESSAGES
from riskwake.risk.text import MAX_CHARACTERS, hashed

_COUNTED = (
    *MESSAGES,
    *("agent_error", "unsure", "tool_error", "empty_result", "failed_write", "repeated_call"),
    *("invented_argument", "repeated_reply", "apology", "guess", "setback", "objection"),
)
_RECENT = (
    *("finding", "agent_error", "unsure", "tool_error", "empty_result"),
    *("reply_after_error", "reply_after_nothing", "promise", "call", "write", "question"),
)
_HALF_AT = {"reply": 4, "call": 8, "write": 2, "request": 600, "new_values": 6}
"""Sizes level off, so that a long run is not risky for its length alone."""
_WORDY_HALF_AT = 300
_TOOLS = 48
_RECENCY = 0.6

SIGNS = (*(f"count_{name}" for name in _COUNTED), *(f"latest_{name}" for name in _RECENT))
SIZES = (*(f"size_{name}" for name in _HALF_AT), "wordiness", "signalled")
NAMES = (*SIGNS, *SIZES, *(f"tool_{number}" for number in range(_TOOLS)))
_COLUMN = {name: column for column, name in enumerate(NAMES)}
_LATEST = slice(len(_COUNTED), len(SIGNS))


class RunFeatures:
    def __init__(self, task_values: Collection[int]) -> None:
        self.row: Floats = np.zeros(len(NAMES))
        """In the order of `NAMES`. It changes in place."""
        self._totals: defaultdict[str, int] = defaultdict(int)
        self._seen = set(task_values)

    def add(self, step: Features, signs: Collection[str]) -> None:
        values, length = step.text.value_set(), min(step.text.length, MAX_CHARACTERS)
        if step.kind == "agent":
            self.row[_LATEST] *= _RECENCY
            self._grow("new_values", len((values - self._seen).difference(step.given)))
            self._average("wordiness", 2 * length / (length + _WORDY_HALF_AT))
            if step.uncertainty:
                self._average("signalled", 5 * step.uncertainty[1])
            for call in step.calls:
                self._count(f"tool_{hashed(call.name) % _TOOLS}", weight=0.5)
        elif step.kind == "user":
            self._grow("request", length)
        self._seen.update(values, step.given)
        for sign in signs:
            if (counted := f"count_{sign}") in _COLUMN:
                self._count(counted)
            if sign in _HALF_AT:
                self._grow(sign, 1)
            if (latest := f"latest_{'finding' if sign in MESSAGES else sign}") in _COLUMN:
                self.row[_COLUMN[latest]] = 1.0

    def _count(self, name: str, weight: float = 1.0) -> None:
        self._totals[name] += 1
        self.row[_COLUMN[name]] = weight * math.log1p(self._totals[name])

    def _grow(self, name: str, amount: int) -> None:
        total = self._totals[name] = self._totals[name] + amount
        self.row[_COLUMN[f"size_{name}"]] = 2 * total / (total + _HALF_AT[name])

    def _average(self, name: str, value: float) -> None:
        self._totals[name] += 1
        column = _COLUMN[name]
        self.row[column] += (value - self.row[column]) / self._totals[name]
