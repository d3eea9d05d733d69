"""The chance that a run fails, given its steps so far.

How a run closes says far more than how it goes along, and a live step does not know that it is
the last. So one predictor judges the run as if it ended here, one judges it at any point, and a
third says how much this step looks like an end.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from riskwake.risk.arrays import Floats
from riskwake.risk.predictor import Predictor

AT_END, ANYWHERE, IS_END = "at-end", "anywhere", "is-end"
HEADS = (AT_END, ANYWHERE, IS_END)
_PLAINLY = 0.1


class Forecast(NamedTuple):
    failure: float
    is_end: float


class Blend:
    def __init__(self, predictors: Mapping[str, Predictor]) -> None:
        """They share one vocabulary. An app whose runs have one step has only the first."""
        self._heads = [predictors[name] for name in HEADS if name in predictors]
        weights = np.column_stack([head.vocabulary.weights for head in self._heads])
        self.vocabulary = self._heads[0].vocabulary._replace(weights=weights)

    def forecast(self, row: Floats, wording: Floats) -> Forecast:
        def chance(name: str) -> float:
            number = HEADS.index(name)
            return self._heads[number].probability(row, float(wording[number]))

        if len(self._heads) < len(HEADS):
            return Forecast(chance(AT_END), 1.0)
        # Most steps are plainly an end or plainly not, and then one forest is enough.
        is_end = min(1.0, max(0.0, (chance(IS_END) - _PLAINLY) / (1 - 2 * _PLAINLY)))
        shares = (AT_END, is_end), (ANYWHERE, 1 - is_end)
        failure = sum(share * chance(name) for name, share in shares if share)
        return Forecast(min(1.0, failure), is_end)
