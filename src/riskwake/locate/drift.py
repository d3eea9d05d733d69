"""Whether failed runs still look like those that were calibrated on. It needs no labels."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from riskwake.model.assessment import Assessment
from riskwake.model.base import Record
from riskwake.model.profile import Profile

MIN_RUNS, MAX_RUNS = 10, 200
_PERMUTATIONS = 999


class Drift(Record):
    drifted: bool
    p_value: float
    differs_in: str
    """What differs most, in words."""
    n: int
    """How many of the failures were compared."""


def outline(steps: Sequence[Assessment]) -> dict[str, float]:
    return {
        "number of steps": len(steps),
        "number of speakers": len({step.agent for step in steps}),
        "share of tool results": fmean(step.kind == "tool" for step in steps),
        "share of errors": fmean(step.signal == "error" for step in steps),
        "local risk": round(fmean(step.local for step in steps), 6),
        "RUPA score": round(steps[-1].rupa_prefix or 0.0, 6),
    }


def drift(
    profile: Profile, failures: Sequence[Sequence[Assessment]], level: float = 0.01
) -> Drift | None:
    """Tests the latest failures, oldest first and one per task, as this profile assessed them.

    None if there is no calibration or too few failures. Without drift, one call says `drifted`
    with a chance of at most `level`.
    """
    calibration = profile.locate.calibration
    recent = [outline(steps) for steps in failures[-MAX_RUNS:] if steps]
    if calibration is None or len(recent) < MIN_RUNS:
        return None
    before = [run.outline for run in calibration.runs[:MAX_RUNS]]
    names = [name for name in recent[0] if name in before[0]]
    values = np.array([[run[name] for run in (*before, *recent)] for name in names])
    sides = np.repeat((1 / len(before), -1 / len(recent)), (len(before), len(recent)))
    shuffles = np.random.default_rng(0).permuted(np.tile(sides, (_PERMUTATIONS, 1)), axis=1)
    splits = np.vstack((sides, shuffles))
    # Kolmogorov-Smirnov distances. Permuting their maximum pays for testing several things.
    distances = []
    for row in values:
        order = row.argsort()
        ends_of_ties = np.diff(row[order], append=np.inf) > 0
        distances.append(np.abs(splits[:, order].cumsum(1)[:, ends_of_ties]).max(1))
    largest = np.max(distances, 0)
    p_value = float((largest >= largest[0] - 1e-9).mean())
    return Drift(
        drifted=p_value <= level,
        p_value=p_value,
        differs_in=names[int(np.argmax([distance[0] for distance in distances]))],
        n=len(recent),
    )
