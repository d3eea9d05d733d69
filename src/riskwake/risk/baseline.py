"""A run's risk from its features: by the shipped weights, or by an app's own baseline."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from riskwake.risk import coefficients, run_features
from riskwake.risk.arrays import Floats, Tensors

BASELINE = "baseline"
NEIGHBOURS = 10
_NEAR = 0.25


def log_distance(squares: Floats) -> Floats:
    """To the nearest runs, from the squared distances to all of them along the last axis."""
    nearest = np.partition(squares, NEIGHBOURS - 1)[..., :NEIGHBOURS]
    return np.asarray(np.log(np.sqrt(np.maximum(nearest, 0)).sum(-1) / NEIGHBOURS + _NEAR))


class Usual:
    """Rows of features from the app's own traffic: counts and shares, and no text."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows.astype(np.float32)
        self._doubled = -2 * self.rows.T.astype(np.float64)
        self._squares = (self._doubled**2).sum(0) / 4

    def squared_distances(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self._doubled + self._squares + (rows * rows).sum(-1)[..., None])


class Baseline(NamedTuple):
    weights: Floats
    bias: float
    usual: Usual | None = None
    distance_weight: float = 0.0

    @classmethod
    def of(cls, tensors: Tensors) -> "Baseline":
        usual = Usual(tensors["usual"]) if "usual" in tensors else None
        bias, distance_weight = tensors["scalars"].tolist()
        return cls(tensors["weights"], bias, usual, distance_weight)

    @classmethod
    def named(cls, weights: Mapping[str, float]) -> "Baseline":
        return cls(np.array([weights.get(n, 0.0) for n in run_features.NAMES]), weights["bias"])

    def tensors(self) -> Tensors:
        tensors = {"weights": self.weights, "scalars": np.array([self.bias, self.distance_weight])}
        return tensors | ({"usual": self.usual.rows} if self.usual else {})

    def logit(self, row: Floats) -> float:
        total = self.bias + float(row @ self.weights)
        if self.usual:
            total += self.distance_weight * float(log_distance(self.usual.squared_distances(row)))
        return total


def to_logit(risk: float) -> float:
    """`arrays.logit` for one number, without numpy's overhead. `to_risk` is its inverse."""
    risk = min(max(risk, 1e-4), 1 - 1e-4)
    return math.log(risk / (1 - risk))


def to_risk(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


DEFAULT = Baseline.named(coefficients.RUN_RISK)
