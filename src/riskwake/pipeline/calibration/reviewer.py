"""How far people agree with an app's reviewer, and the failure rate that the two give together."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from riskwake.model.locate_profile import Calibration
from riskwake.model.profile import Profile
from riskwake.store.reviews import Verdicts
from riskwake.store.store import Store

MIN_VERDICTS = 10
_DRAWS = 20_000
_PRIOR = 0.5  # Jeffreys'


class Rate(NamedTuple):
    estimate: float
    low: float
    high: float
    """With `low`, a 95% interval."""


class Agreement(NamedTuple):
    caught: int
    failures: int
    false_alarms: int
    good: int

    @property
    def runs(self) -> int:
        return self.failures + self.good

    @property
    def agreed(self) -> int:
        return self.caught + self.good - self.false_alarms


class ReviewerHealth(NamedTuple):
    model: str | None
    reviews: int
    """Those that were drawn uniformly."""
    failed: int
    verdicts: int
    agreement: Agreement
    rate: Rate | None
    people_alone: Rate | None
    calibration: Calibration | None
    verdicts_needed: int = MIN_VERDICTS


def measure_reviewer(store: Store, app: str, profile: Profile) -> ReviewerHealth | None:
    if (newest := store.reviews.newest(app)) is None:
        return None
    counts = store.reviews.verdicts(app)
    judged = Counter({each: n for each, n in counts.items() if each.person_failed is not None})
    own = {
        (a, b): judged[Verdicts(a, b, informed=False)] for a in (True, False) for b in (True, False)
    }
    enough = judged.total() >= MIN_VERDICTS
    return ReviewerHealth(
        model=newest.model,
        reviews=counts.total(),
        failed=sum(n for each, n in counts.items() if each.failed),
        verdicts=judged.total(),
        agreement=Agreement(
            caught=own[True, True],
            failures=own[True, True] + own[False, True],
            false_alarms=own[True, False],
            good=own[True, False] + own[False, False],
        ),
        rate=failure_rate(counts) if enough else None,
        people_alone=_people_alone(judged) if enough else None,
        calibration=profile.locate.calibrations.get(newest.scorer),
    )


def failure_rate(counts: Counter[Verdicts]) -> Rate:
    """Prediction-powered inference, stratified by the reviewer's verdict.

    Many reviews say how large each stratum is, and a few people how much of it truly fails. The
    interval is a posterior's, since a normal one shrinks to nothing while the two always agree.
    """
    rng = np.random.default_rng(0)
    sizes, estimates, draws = [], [], []
    for verdict in (True, False):
        by_person: Counter[bool | None] = Counter()
        for each, count in counts.items():
            by_person[each.person_failed] += count * (each.failed == verdict)
        failed, good = by_person[True], by_person[False]
        sizes.append(by_person.total())
        estimates.append(failed / (failed + good) if failed + good else float(verdict))
        draws.append(rng.beta(failed + _PRIOR, good + _PRIOR, _DRAWS))
    flagged = rng.beta(sizes[0] + _PRIOR, sizes[1] + _PRIOR, _DRAWS)
    estimate = float(np.average(estimates, weights=sizes))
    low, high = np.quantile(flagged * draws[0] + (1 - flagged) * draws[1], [0.025, 0.975])
    return Rate(estimate, min(float(low), estimate), max(float(high), estimate))


def _people_alone(judged: Counter[Verdicts]) -> Rate:
    failed = sum(n for each, n in judged.items() if each.person_failed)
    draws = np.random.default_rng(0).beta(failed + _PRIOR, judged.total() - failed + _PRIOR, _DRAWS)
    estimate, (low, high) = failed / judged.total(), np.quantile(draws, [0.025, 0.975])
    return Rate(estimate, min(float(low), estimate), max(float(high), estimate))
