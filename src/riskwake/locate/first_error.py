"""The step scorer that needs no labels."""

from collections.abc import Sequence

import numpy as np

from riskwake.locate.methods import shares
from riskwake.locate.scoring import Trace
from riskwake.model.assessment import Assessment
from riskwake.risk.arrays import Floats


def first_error(steps: Sequence[Assessment]) -> Floats:
    """The chance that each step is the first to err, given that one does."""
    local = np.array([step.local for step in steps])
    none_before = np.concatenate(([1.0], np.cumprod(1 - local[:-1])))
    return shares(local * none_before)


class FirstError:
    name = "first-error"

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        return list(first_error(trace.assessments)[list(indices)])
