"""The chance that a run fails, given its steps so far.

How a run closes says far more than how it goes along, and a live step does not know that it is
the last. So one predictor judges the run as if it ended here, one judges it at any point, and a
third says how much this step looks like an end.
"""

from collections.abc import Mapping

import numpy as np

from riskwake.risk.arrays import Floats
from riskwake.risk.predictor import Predictor

AT_END, ANYWHERE, IS_END = "at-end", "anywhere", "is-end"
HEADS = (AT_END, ANYWHERE, IS_END)


class Blend:
    def __init__(self, predictors: Mapping[str, Predictor]) -> None:
        """They share one vocabulary. An app whose runs have one step has only the first."""
        self._heads = [predictors[name] for name in HEADS if name in predictors]
        weights = np.column_stack([head.vocabulary.weights for head in self._heads])
        self.vocabulary = self._heads[0].vocabulary._replace(weights=weights)

    def probability(self, row: Floats, wording: Floats) -> float:
        chances = [
            head.probability(row, score)
            for head, score in zip(self._heads, wording.tolist(), strict=True)
        ]
        if len(chances) < len(HEADS):
            return chances[0]
        at_end, anywhere, is_end = chances
        return is_end * at_end + (1 - is_end) * anywhere
