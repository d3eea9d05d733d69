"""Calibrates the alarm on good runs of tasks that the blend has not seen."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from riskwake.locate.conformal import exactly
from riskwake.model.assessment import Assessment


def peak(assessments: Sequence[Assessment]) -> float:
    """The highest number that the alarm would have looked at."""
    return max((step.run_risk for step in assessments if step.calibrated), default=0.0)


def alarm_threshold(peaks: Sequence[tuple[str, float]], false_alarms: float) -> float | None:
    """From each good run's task and peak; None if there are too few tasks.

    Each task has one vote, shared among its trials, and the next task's vote is counted against
    us. With one trial a task, this is the peak of rank ⌈(n + 1)(1 − false_alarms)⌉.
    """
    trials = Counter(task for task, _ in peaks)
    needed = (len(trials) + 1) * (1 - exactly(false_alarms))
    votes = Fraction(0)
    for task, value in sorted(peaks, key=lambda pair: pair[1]):
        votes += Fraction(1, trials[task])
        if votes >= needed:
            return value
    return None
