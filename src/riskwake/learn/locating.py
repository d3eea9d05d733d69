"""Fits a step scorer on the training tasks, and calibrates it on those held out."""

from collections.abc import Sequence
from itertools import count

from riskwake.learn import light
from riskwake.learn.blend import Replay
from riskwake.learn.calibrate import Case, calibrate
from riskwake.learn.examples import Example
from riskwake.learn.finetune import fine_tune
from riskwake.learn.fitting import FitLog, FitOptions
from riskwake.learn.holdout import TRUSTED_ORIGINS, Failure, Holdout
from riskwake.locate.allotment import calibration_size, labelled_tasks_needed
from riskwake.locate.finetuned import FineTuned
from riskwake.locate.light import LightScorer
from riskwake.locate.locator import built_in_scorer
from riskwake.model.errors import InputError
from riskwake.model.label import Origin
from riskwake.model.locate_profile import LocateProfile
from riskwake.model.profile import Profile
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.risk.arrays import pack
from riskwake.risk.scorer import RiskModel

_BEST_FIRST: tuple[Origin, ...] = (*TRUSTED_ORIGINS, "injected", "model")


def training_cases(replays: Sequence[Replay]) -> list[Case]:
    """Labels of any origin may train a scorer: a bad one makes sets wide, but not wrong."""
    return [
        Case(example.recording.run.id, example.task, example.trace(assessments), decisive)
        for example, assessments, _ in replays
        if (decisive := any_label(example)) is not None
    ]


def any_label(example: Example) -> int | None:
    return next((d for origin in _BEST_FIRST if (d := example.decisive(origin)) is not None), None)


def unseen_cases(failures: Sequence[Failure], model: RiskModel) -> list[Case]:
    return [
        Case(example.recording.run.id, example.task, example.trace(example.assess(model)), decisive)
        for example, decisive in failures
    ]


def with_scorer(
    profile: Profile,
    cases: Sequence[Case],
    calibrating: int,
    seed: int,
    log: FitLog,
    options: FitOptions,
) -> Profile:
    tasks = len({case.task for case in cases})
    if tasks < light.MIN_TASKS:
        needed = next(n for n in count() if n - calibration_size(n) >= light.MIN_TASKS)
        log.skipped.append(
            f"a fitted step scorer: it needs `decisive_step` on failed runs of {needed} tasks, "
            f"and there are {calibrating + tasks}"
        )
        return profile
    if options.fine_tune:
        tensors = fine_tune(options.fine_tune, cases, seed, log)
        locate = LocateProfile(scorer=FineTuned.name, base_model=options.fine_tune)
    else:
        columns, tensors = light.fit_light(cases, seed)
        locate = LocateProfile(scorer=LightScorer.name, columns=columns)
    log.fitted.append(f"the {locate.scorer} step scorer, on {len(cases)} failed runs")
    return profile.replace(locate=locate, weights={**profile.weights, "scorer": pack(tensors)})


def with_calibrations(
    profile: Profile, holdout: Holdout, seed: int, log: FitLog, options: FitOptions
) -> Profile:
    if holdout.labelled_tasks < (needed := labelled_tasks_needed(DEFAULT_ALPHA)):
        log.skipped.append(
            f"a guarantee for suspect sets at alpha {DEFAULT_ALPHA}: it needs `decisive_step` on "
            f"failed runs of {needed} tasks{_labels_found(holdout)}"
        )
    scorers = [built_in_scorer(profile)]
    if options.scorer:
        if options.scorer.name == scorers[0].name:
            raise InputError(f"the scorer name {options.scorer.name!r} is taken by a built-in one")
        scorers.append(options.scorer)
    cases = unseen_cases(holdout.failures, RiskModel(profile))
    calibrations = {
        scorer.name: calibration
        for scorer in scorers
        if (calibration := calibrate(cases, scorer, holdout.origin, seed, log))
    }
    changes = {"calibrations": calibrations, "labelled_tasks": holdout.labelled_tasks}
    return profile.replace(locate=profile.locate.replace(**changes))


def _labels_found(holdout: Holdout) -> str:
    others = [
        origin
        for origin in _BEST_FIRST
        if origin != holdout.origin
        and any(example.decisive(origin) is not None for example in holdout.training)
    ]
    found = f"and there are {holdout.labelled_tasks}"
    if not others:
        return f", {found}"
    words = f", with labels of one origin, {found} ({holdout.origin})"
    if untrusted := next((origin for origin in others if origin not in TRUSTED_ORIGINS), None):
        words += f"; {untrusted} labels calibrate only with --calibrate-on {untrusted}"
    return words
