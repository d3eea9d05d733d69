"""A fitted probability: linear weights, trees and wording, summed as logits. Numpy only."""

import math
from collections.abc import Sequence

import numpy as np

from riskwake.model.errors import InputError
from riskwake.risk.arrays import Floats, Tensors
from riskwake.risk.wording import Vocabulary


def leaning(share: float) -> float:
    """A forest's vote as a logit, softened so that unanimity is not certainty."""
    softened = 0.01 + 0.98 * share
    return math.log(softened / (1 - softened))


class Forest:
    """All trees are walked at once, a level at a time. A leaf is its own child."""

    def __init__(self, tensors: Tensors) -> None:
        self._roots = tensors["roots"].astype(np.intp)
        self._columns = tensors["columns"].astype(np.intp)
        jumps = tensors["jumps"].astype(np.intp)  # to the right child, and 0 at a leaf
        steps = np.column_stack((np.minimum(jumps, 1), jumps))
        self._children = (np.arange(len(jumps))[:, None] + steps).ravel()
        self._values = tensors["values"]  # a threshold, or a leaf's vote
        self._depth = int(tensors["depth"].item())

    def mean(self, row: Floats) -> float:
        nodes, values = self._roots, row.astype(np.float32)
        for _ in range(self._depth):
            right = values[self._columns[nodes]] > self._values[nodes]
            nodes = self._children[nodes + nodes + right]
        return float(self._values[nodes].sum()) / len(nodes)


class Predictor:
    def __init__(self, tensors: Tensors, columns: Sequence[str], offered: Sequence[str]) -> None:
        """It was fitted on `columns`, and will be given rows of those `offered`."""
        if unknown := set(columns) - set(offered):
            raise InputError(f"the profile reads {min(unknown)!r}, which needs a newer riskwake")
        self._picked = np.array([offered.index(name) for name in columns], np.intp)
        self._weights, self._bias = tensors["weights"], float(tensors["bias"].item())
        self._forest = Forest(tensors) if "roots" in tensors else None
        self._forest_weight = float(tensors["forest_weight"].item()) if self._forest else 0.0
        self.vocabulary = Vocabulary.of(tensors)

    def probability(self, row: Floats, wording: float) -> float:
        values = row[self._picked]
        total = self._bias + float(values @ self._weights) + wording
        if self._forest:
            total += self._forest_weight * leaning(self._forest.mean(values))
        return 0.5 + 0.5 * math.tanh(total / 2)
