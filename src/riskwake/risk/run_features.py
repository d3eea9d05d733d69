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
from riskwake.risk.text import MAX_CHARACTERS, Digest, hashed

_WEAKER_FINDINGS = ("gave_up", "invented_value")
"""They are weighed apart. The others are too rare for that, and count as one `finding`."""
_COUNTED = (
    *("finding", *_WEAKER_FINDINGS, "unsure", "tool_error", "same_error", "empty_result"),
    *("failed_write", "blind_write", "another_write", "repeated_call", "invented_argument"),
    *("repeated_reply", "apology", "guess", "setback", "objection"),
)
_RECENT = (
    *("finding", *_WEAKER_FINDINGS, "unsure", "tool_error", "empty_result", "reply_after_error"),
    *("reply_after_nothing", "promise", "no_call", "no_write", "call", "write", "question"),
)
_HALF_AT = {
    "reply": 4,
    "call": 8,
    "late_call": 16,
    "write": 2,  # steps
    "request": 600,
    "written": 1000,
    "new_values": 6,  # characters, and values
}
"""Sizes level off, so that a long run is not risky for its length alone."""
_EARLY_CALLS = 12
_WORDY_HALF_AT = 300
_TOOLS = 48
_RECENCY = 0.6

SIGNS = (*(f"count_{name}" for name in _COUNTED), *(f"latest_{name}" for name in _RECENT))
SIZES = (*(f"size_{name}" for name in _HALF_AT), "wordiness", "unanswered", "signalled")
NAMES = (*SIGNS, *SIZES, *(f"tool_{number}" for number in range(_TOOLS)))
_COLUMN = {name: column for column, name in enumerate(NAMES)}
_COUNT_COLUMN = {name: _COLUMN[f"count_{name}"] for name in _COUNTED}
_LATEST_COLUMN = {name: _COLUMN[f"latest_{name}"] for name in _RECENT}
_SIZE_COLUMN = {name: _COLUMN[f"size_{name}"] for name in _HALF_AT}
_LATEST = slice(len(_COUNTED), len(SIGNS))
_AS_FINDING = {*MESSAGES, "agent_error"}.difference(_WEAKER_FINDINGS)


class RunFeatures:
    def __init__(self, task: Digest | None) -> None:
        self.row: Floats = np.zeros(len(NAMES))
        """In the order of `NAMES`. It changes in place."""
        self._task, self._latest = task, self.row[_LATEST]
        self._totals: defaultdict[str | int, int] = defaultdict(int)
        self._seen = task.value_set() if task else set()

    def add(self, step: Features, signs: Collection[str]) -> None:
        values, length = step.text.value_set(), min(step.text.length, MAX_CHARACTERS)
        if step.kind == "agent":
            self._latest *= _RECENCY
            if values:
                self._grow("new_values", len((values - self._seen).difference(step.given)))
            self._average("wordiness", 2 * length / (length + _WORDY_HALF_AT))
            if self._task:
                covered = 0.0 if step.calls else self._task.share_in(step.text.words)
                self.row[_COLUMN["unanswered"]] = 2 * (1 - covered)
            if step.uncertainty:
                self._average("signalled", 5 * step.uncertainty[1])
            if step.calls:
                self._add_calls(step, writes="write" in signs)
        elif step.kind == "user":
            self._grow("request", length)
        self._seen.update(values, step.given)
        for sign in signs:
            name = "finding" if sign in _AS_FINDING else sign
            if name in _COUNT_COLUMN:
                self._count(_COUNT_COLUMN[name])
            elif name in _HALF_AT:
                self._grow(name, 1)
            if name in _LATEST_COLUMN:
                self.row[_LATEST_COLUMN[name]] = 1.0

    def _add_calls(self, step: Features, *, writes: bool) -> None:
        for call in step.calls:
            self._count(len(NAMES) - _TOOLS + hashed(call.name) % _TOOLS, weight=0.5)
        if writes:
            self._grow("written", sum(len(call.text) for call in step.calls))
        if self._totals["call"] >= _EARLY_CALLS:
            self._grow("late_call", 1)

    def _count(self, column: int, weight: float = 1.0) -> None:
        self._totals[column] += 1
        self.row[column] = weight * math.log1p(self._totals[column])

    def _grow(self, name: str, amount: int) -> None:
        total = self._totals[name] = self._totals[name] + amount
        self.row[_SIZE_COLUMN[name]] = 2 * total / (total + _HALF_AT[name])

    def _average(self, name: str, value: float) -> None:
        self._totals[name] += 1
        column = _COLUMN[name]
        mean = self.row.item(column)
        self.row[column] = mean + (value - mean) / self._totals[name]
