"""The run so far, in a fixed number of columns: what the blend reads beside the wording."""

import math
from collections.abc import Sequence

import numpy as np

from riskwake.risk import step_features
from riskwake.risk.arrays import Floats, logit
from riskwake.risk.estimators import Estimate
from riskwake.risk.features import Features
from riskwake.risk.frontier import Frontier

_RECENCY = 0.8
_PER_STEP = (*step_features.NAMES, "local", "risk", "ieprop", "rupa")
_RISKS = ("answer_risk", "answer_propuq", "any_error", "worst_local", "last_risk")
NAMES = (
    *_RISKS,
    "steps",
    *(f"{pooling}_{name}" for pooling in ("total", "mean", "recent") for name in _PER_STEP),
)


class Summary:
    def __init__(self) -> None:
        self.answer_risk = 0.0
        """The highest risk among agent steps that no later agent step builds on."""
        self._by_risk, self._by_propuq = Frontier(), Frontier()
        self._answer_propuq = self._worst_local = self._last_risk = 0.0
        self._no_error = 1.0
        self._count = 0
        self._total, self._recent = np.zeros(len(_PER_STEP)), np.zeros(len(_PER_STEP))

    def add(self, step: Features, parents: Sequence[int], estimate: Estimate) -> None:
        index, is_agent = self._count, step.kind == "agent"
        self._count += 1
        self.answer_risk = self._by_risk.add(index, parents, estimate.risk, is_agent=is_agent)
        self._answer_propuq = self._by_propuq.add(
            index, parents, estimate.propuq, is_agent=is_agent
        )
        self._no_error *= 1 - estimate.local
        self._worst_local = max(self._worst_local, estimate.local)
        if is_agent:
            self._last_risk = estimate.risk
        if estimate.row is not None:
            rupa = estimate.rupa.risk if estimate.rupa else 0.0
            risks = estimate.local, estimate.risk, estimate.ieprop or 0.0, rupa
            row = np.concatenate((estimate.row, risks))
            self._total += row
            self._recent = _RECENCY * self._recent + row

    def row(self) -> Floats:
        """In the order of `NAMES`."""
        risks = (
            self.answer_risk,
            self._answer_propuq,
            1 - self._no_error,
            self._worst_local,
            self._last_risk,
        )
        recent_weight = (1 - _RECENCY**self._count) / (1 - _RECENCY)
        return np.concatenate(
            (
                logit(risks),
                (math.log(self._count),),
                np.log1p(self._total),
                self._total / self._count,
                self._recent / recent_weight,
            )
        )
