"""Nonconformity scores: a step stays in the set while its score is low enough."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DEFAULT_METHOD = "twf-tails"


def shares(scores: Floats) -> Floats:
    total = scores.sum()
    return scores / total if total > 0 else np.full(len(scores), 1 / len(scores))


def twf(scores: Floats) -> Floats:
    """The paper's two-way filtration: the heavier of the prefix and the suffix through a step."""
    return np.maximum(np.cumsum(scores), np.cumsum(scores[::-1])[::-1]) / len(scores)


def twf_tails(scores: Floats) -> Floats:
    """Leaves the step's own mass out of both sides, so that suspicion does not count against it."""
    p = shares(scores)
    before = np.concatenate(([0.0], np.cumsum(p[:-1])))
    after = np.concatenate((np.cumsum(p[:0:-1])[::-1], [0.0]))
    return np.maximum(before, after)


METHODS: dict[str, Callable[[Floats], Floats]] = {"twf-tails": twf_tails, "twf": twf}
