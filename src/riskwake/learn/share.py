"""The blend's share of `run_risk`. The rest is the baseline's.

The blend has many parameters, so it is expected to take over only as outcomes come. How each did
on tasks that it had not seen then moves that expectation.
"""

from collections import Counter

import numpy as np

from riskwake.learn.examples import HeldOut
from riskwake.learn.regression import log_loss

_EVEN_SHARE_AT = 40  # runs of the rarer outcome
_PRIOR_SPREAD = 0.25
_OPTIMISM = 4.0  # nats
"""The blend's mix and penalties were chosen on its held-out runs, which flatters it there."""


def blend_share(blend: HeldOut, baseline: HeldOut) -> float:
    """The likeliest share. Each task has one vote, since its trials are alike."""
    rarer = min(sum(run.failed is failed for run in blend) for failed in (False, True))
    expected = rarer**2 / (rarer**2 + _EVEN_SHARE_AT**2)
    runs = [run for run in blend if run in baseline]
    one, other = (np.array([logits[run] for run in runs]) for logits in (blend, baseline))
    trials = Counter(run.task for run in runs)
    failed = np.array([run.failed for run in runs])
    votes = np.array([1 / trials[run.task] for run in runs])

    def loss(share: float) -> float:
        surprise = ((share - expected) / _PRIOR_SPREAD) ** 2 / 2 + _OPTIMISM * share
        return surprise + log_loss(share * one + (1 - share) * other, failed, votes)

    return min((step / 50 for step in range(51)), key=loss)
