"""A review's suspects as the step scores that a conformal set is built from."""

from collections.abc import Sequence

import numpy as np

from riskwake.locate.scoring import Trace
from riskwake.model.review import Review
from riskwake.risk.arrays import Floats

_LEAST_DOUBT = 0.05
_FADING = 0.5


def step_scores(review: Review, steps: int) -> Floats:
    """Sum to 1. What the reviewer left unassigned goes to its suspects' neighbours and the start.

    Steps that it did not name must still be ranked, or a set that needed one would need them all.
    """
    named, near = np.zeros(steps), np.zeros(steps)
    positions = np.arange(steps)
    for suspect in review.suspects:
        if suspect.step < steps:
            named[suspect.step] = suspect.probability
            near += suspect.probability * _FADING ** np.abs(positions - suspect.step)
    early = 1 / (positions + 3.0)
    unnamed = early / early.sum() + (near / near.sum() if near.any() else 0)
    doubt = max(_LEAST_DOUBT, 1 - named.sum())
    scores = named + doubt * unnamed / unnamed.sum()
    return np.asarray(scores / scores.sum())


class ReviewScorer:
    def __init__(self, review: Review) -> None:
        self.name, self._review = review.scorer, review

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        return list(step_scores(self._review, len(trace.steps))[list(indices)])


def scorer_of(review: Review | None) -> ReviewScorer | None:
    return ReviewScorer(review) if review and review.suspects else None
