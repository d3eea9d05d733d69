"""What the words of a run say of its risk. Recent messages count most."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskwake.risk.arrays import Floats, Ints, Tensors
from riskwake.risk.text import Hashes

DECAY = 0.88


class Vocabulary(NamedTuple):
    terms: Hashes
    """Sorted."""
    rarity: Floats
    weights: Floats
    """One for each term, or a row for each."""

    @classmethod
    def of(cls, tensors: Tensors) -> "Vocabulary":
        if "terms" not in tensors:
            return cls(np.zeros(0, np.uint32), np.zeros(0), np.zeros(0))
        return cls(tensors["terms"], tensors["rarity"], tensors["term_weights"])

    def tensors(self) -> Tensors:
        return {"terms": self.terms, "rarity": self.rarity, "term_weights": self.weights}

    def has(self, terms: Hashes) -> NDArray[np.bool_]:
        if not len(self.terms):
            return np.zeros(len(terms), np.bool_)
        return np.asarray(self.terms.take(self.terms.searchsorted(terms), mode="clip") == terms)

    def find(self, terms: Hashes) -> Ints:
        """The positions of those that it has."""
        if not len(self.terms):
            return np.zeros(0, np.int64)
        positions = self.terms.searchsorted(terms)
        return positions.compress(self.terms.take(positions, mode="clip") == terms)

    def vector(self, terms: Hashes) -> tuple[Ints, Floats]:
        """Of one message: sparse, and of unit length."""
        found = self.find(terms)
        return found, _unit(self.rarity[found])

    def score(self, terms: Hashes) -> float:
        found, values = self.vector(terms)
        return float(values @ self.weights[found])


class Wording:
    """A term counts by its rarity, faded by the messages since it was last said."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._last_said = np.zeros(len(vocabulary.terms), np.uint16)  # enough for MAX_STEPS
        self._turn = 0
        self._dot, self._squares = np.zeros(vocabulary.weights.shape[1:]), 0.0

    @property
    def scores(self) -> Floats:
        """`vector()` times the weights, kept up at the cost of one message a step."""
        return self._dot / (math.sqrt(self._squares) or 1.0)

    def vector(self) -> tuple[Ints, Floats]:
        found = np.flatnonzero(self._last_said)
        return found, _unit(self._vocabulary.rarity[found] * self._presence(found))

    def add(self, terms: Hashes) -> None:
        found = self._vocabulary.find(terms)
        if not len(found):
            return
        self._turn += 1
        rarity, faded = self._vocabulary.rarity[found], self._presence(found)
        gained = rarity * (1 - faded)
        self._dot = DECAY * self._dot + gained @ self._vocabulary.weights[found]
        self._squares = DECAY**2 * self._squares + float(gained @ (rarity * (1 + faded)))
        self._last_said[found] = self._turn

    def _presence(self, found: Ints) -> Floats:
        last = self._last_said[found]
        return np.asarray(DECAY ** (self._turn - last) * (last > 0))


def _unit(values: Floats) -> Floats:
    return values / (math.sqrt(values @ values) or 1.0)
