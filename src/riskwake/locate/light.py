"""The fitted step scorer: linear in each step's features and opening words, then a softmax."""

from collections.abc import Sequence

import numpy as np

from riskwake.locate.features import locate_features, openings
from riskwake.locate.methods import softmax
from riskwake.locate.scoring import Trace
from riskwake.model.errors import InputError
from riskwake.risk.arrays import Floats, Ints, Tensors
from riskwake.risk.wording import Vocabulary


def opening_vectors(trace: Trace, vocabulary: Vocabulary) -> tuple[Ints, Ints, Floats]:
    """A sparse matrix, as steps, columns and values, whose rows have unit length."""
    steps, words = openings(trace)
    known = vocabulary.has(words)
    steps, columns = steps[known], vocabulary.find(words[known])
    rarity = vocabulary.rarity[columns]
    return steps, columns, rarity / np.sqrt(np.bincount(steps, rarity**2)[steps])


class LightScorer:
    name = "light"

    def __init__(self, columns: Sequence[str], tensors: Tensors) -> None:
        self._weights = dict(zip(columns, tensors["weights"].tolist(), strict=True))
        self._vocabulary = Vocabulary.of(tensors)

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        found = locate_features(trace)
        if unknown := self._weights.keys() - found.keys():
            raise InputError(f"the profile reads {min(unknown)!r}, which needs a newer riskwake")
        steps, columns, values = opening_vectors(trace, self._vocabulary)
        logits = np.zeros(len(trace.steps))
        logits += np.bincount(steps, values * self._vocabulary.weights[columns], len(logits))
        for name, weight in self._weights.items():
            logits += weight * found[name]
        return list(softmax(logits)[list(indices)])
