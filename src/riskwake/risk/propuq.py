"""PropUQ: a step is right only if it makes no error and accepts none."""

import math
from collections.abc import Sequence


def propagate(
    local: float, parents: Sequence[tuple[float, float | None]], *, normalise: bool = False
) -> float:
    """A step's risk from its own and from each parent's (risk, acceptance).

    An unknown acceptance counts as 1, since dropping the edge would hide risk.
    """
    accepted = [(risk, 1.0 if acceptance is None else acceptance) for risk, acceptance in parents]
    total = (sum(acceptance for _, acceptance in accepted) or 1.0) if normalise else 1.0
    return 1 - (1 - local) * math.prod(1 - risk * share / total for risk, share in accepted)
