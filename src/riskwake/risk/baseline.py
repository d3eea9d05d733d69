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
_BIAS, _LEVELLING = -3.3, 2.0
"""Not fitted: benchmarks fail far more often than apps. A short, clean run ends near 0.07."""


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


def default_weights(named: Mapping[str, float]) -> Floats:
    """Two columns: the weight of a finding on the latest steps, and those of all the rest."""
    weights = np.array([named.get(name, 0.0) for name in run_features.NAMES])
    recent = np.array([name == "latest_finding" for name in run_features.NAMES])
    return np.column_stack((weights * recent, weights * ~recent))


DEFAULT_WEIGHTS = default_weights(coefficients.RUN_RISK)


def default_logit(row: Floats) -> float:
    """The weak signs level off together, so that long and busy work is not red without a cause."""
    finding, rest = row.dot(DEFAULT_WEIGHTS).tolist()
    return float(_BIAS + finding + _LEVELLING * math.log1p(rest / _LEVELLING))


class Baseline(NamedTuple):
    """Linear in the features, the default risk's logit, and the distance from what is usual."""

    weights: Floats
    bias: float = 0.0
    default_weight: float = 1.0
    distance_weight: float = 0.0
    usual: Usual | None = None

    @classmethod
    def of(cls, tensors: Tensors) -> "Baseline":
        usual = Usual(tensors["usual"]) if "usual" in tensors else None
        bias, default_weight, distance_weight = tensors["scalars"].tolist()
        return cls(tensors["weights"], bias, default_weight, distance_weight, usual)

    def tensors(self) -> Tensors:
        scalars = np.array([self.bias, self.default_weight, self.distance_weight])
        tensors = {"weights": self.weights, "scalars": scalars}
        return tensors | ({"usual": self.usual.rows} if self.usual else {})

    def logit(self, row: Floats) -> float:
        total = self.default_weight * default_logit(row)
        if self is not DEFAULT:
            total += self.bias + float(row @ self.weights)
        if self.usual:
            total += self.distance_weight * float(log_distance(self.usual.squared_distances(row)))
        return total


def to_logit(risk: float) -> float:
    """`arrays.logit` for one number, without numpy's overhead. `to_risk` is its inverse."""
    risk = min(max(risk, 1e-4), 1 - 1e-4)
    return math.log(risk / (1 - risk))


def to_risk(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


DEFAULT = Baseline(np.zeros(len(run_features.NAMES)))
