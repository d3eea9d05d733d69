"""The step scorer that needs no labels."""

from collections.abc import Sequence

import numpy as np

from riskwake.locate.methods import Floats, shares
from riskwake.model.assessment import Assessment

NAME = "first-error"


def first_error(steps: Sequence[Assessment]) -> Floats:
    """The chance that each step is the first to err, given that one does."""
    local = np.array([step.local for step in steps])
    none_before = np.concatenate(([1.0], np.cumprod(1 - local[:-1])))
    return shares(local * none_before)
