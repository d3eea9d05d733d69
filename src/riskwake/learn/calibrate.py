"""Calibrates the suspect sets on failed runs whose decisive step is known."""

import random
from collections import defaultdict
from collections.abc import Sequence

from riskwake.engine.graph import assess
from riskwake.learn.fitting import FitLog
from riskwake.locate import conformal, first_error
from riskwake.locate.locator import DEFAULT_ALPHA
from riskwake.locate.methods import METHODS
from riskwake.model.label import Origin
from riskwake.model.locate_profile import Calibration
from riskwake.model.recording import Recording
from riskwake.risk.scorer import RiskModel

# Injected and model-made labels describe other errors than the app's own.
TRUSTED_ORIGINS: tuple[Origin, ...] = ("person", "computed", "replay")


def one_per_task(
    recordings: Sequence[Recording], origin: Origin, seed: int
) -> list[tuple[Recording, int]]:
    """Labelled failures with their decisive step. Trials of one task count as one."""
    trials: defaultdict[str, list[tuple[Recording, int]]] = defaultdict(list)
    for recording in sorted(recordings, key=lambda recording: recording.run.id):
        decisive = recording.decisive(origin)
        if decisive is not None and recording.success is not True:
            trials[recording.task_key].append((recording, decisive))
    rng = random.Random(seed)
    return [rng.choice(runs) for runs in trials.values()]


def calibrate(
    recordings: Sequence[Recording], model: RiskModel, seed: int, log: FitLog
) -> Calibration | None:
    by_origin = {origin: one_per_task(recordings, origin, seed) for origin in TRUSTED_ORIGINS}
    origin = max(by_origin, key=lambda origin: len(by_origin[origin]))
    failures = by_origin[origin]
    needed = conformal.labels_needed(DEFAULT_ALPHA)
    if len(failures) < needed:
        log.skipped.append(
            f"a guarantee for suspect sets at alpha {DEFAULT_ALPHA}: it needs `decisive_step` on "
            f"failed runs of {needed} tasks, and there are {len(failures)}"
        )
    if not failures:
        return None

    scores: dict[str, list[float]] = {name: [] for name in METHODS}
    for recording, decisive in log.progress(failures, "Calibrating"):
        step_scores = first_error.first_error(assess(model, recording.run.task, recording.steps))
        for name, method in METHODS.items():
            scores[name].append(float(method(step_scores)[decisive]))
    log.fitted.append(f"suspect sets, calibrated on {len(failures)} failed tasks ({origin} labels)")
    return Calibration(
        scorer=first_error.NAME,
        origin=origin,
        seed=seed,
        draws=tuple(conformal.tie_breaker(seed, recording.run.id) for recording, _ in failures),
        scores={name: tuple(values) for name, values in scores.items()},
    )
