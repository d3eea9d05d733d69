"""Sets tasks aside to calibrate on. Nothing is fitted on any run of theirs."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from riskwake.learn.blend import MIN_TASKS
from riskwake.learn.examples import Example
from riskwake.learn.splits import shuffled
from riskwake.locate.allotment import calibration_size
from riskwake.locate.conformal import labels_needed
from riskwake.model.label import Origin

# Injected and model-made labels describe other errors than the app's own.
TRUSTED_ORIGINS: tuple[Origin, ...] = ("person", "computed", "replay")
_ALARM_SHARE = 0.15


class Failure(NamedTuple):
    example: Example
    decisive: int


class Holdout(NamedTuple):
    training: list[Example]
    good_runs: list[Example]
    """They calibrate the alarm."""
    failures: list[Failure]
    """They calibrate the suspect sets."""
    origin: Origin
    labelled_tasks: int


def one_per_task(examples: Sequence[Example], origin: Origin, seed: int) -> dict[str, Failure]:
    """Labelled failures. Trials of one task count as one."""
    trials: defaultdict[str, list[Failure]] = defaultdict(list)
    for example in examples:
        if (decisive := example.decisive(origin)) is not None:
            trials[example.task].append(Failure(example, decisive))
    rng = random.Random(seed)
    return {task: rng.choice(failures) for task, failures in trials.items()}


def commonest_origin(examples: Sequence[Example]) -> Origin:
    return max(TRUSTED_ORIGINS, key=lambda origin: len(one_per_task(examples, origin, 0)))


def hold_out(
    examples: Sequence[Example], false_alarms: float, origin: Origin | None, seed: int
) -> Holdout:
    """Both kinds are taken from the front of one order, so that they overlap where they can."""
    order = shuffled((example.task for example in examples), seed, "calibration")
    origin = origin or commonest_origin(examples)
    labelled = one_per_task(examples, origin, seed)
    for_sets = [task for task in order if task in labelled][: calibration_size(len(labelled))]

    good = {example.task for example in examples if example.failed is False}
    bad = {example.task for example in examples if example.failed}
    size = _alarm_size(len(good), false_alarms)
    for_alarm = set([task for task in order if task in good][:size])
    aside = for_alarm.union(for_sets)
    if min(len(good - aside), len(bad - aside)) < MIN_TASKS:
        for_alarm, aside = set(), set(for_sets)  # an alarm is no use without its blend
    return Holdout(
        training=[example for example in examples if example.task not in aside],
        good_runs=[e for e in examples if e.task in for_alarm and e.failed is False],
        failures=[labelled[task] for task in for_sets],
        origin=origin,
        labelled_tasks=len(labelled),
    )


def _alarm_size(good_tasks: int, false_alarms: float) -> int:
    """The fewest that back the rate; where the data allows, as many more as waste none of it."""
    step = labels_needed(false_alarms) + 1
    return max(1, round(good_tasks * _ALARM_SHARE / step)) * step - 1
