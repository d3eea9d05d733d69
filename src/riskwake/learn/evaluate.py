"""Measures what a fit gives on tasks that it has not seen."""

from collections import defaultdict
from collections.abc import Sequence

from riskwake.learn import light, reviews, risk_figures, set_figures
from riskwake.learn.alarm import alarm_threshold
from riskwake.learn.baselines import Ablations, PositionOnly, Uniform
from riskwake.learn.calibrate import scored
from riskwake.learn.examples import Example, examples_of
from riskwake.learn.figures import Evaluation, SetFigures
from riskwake.learn.fit import Fit, fit_examples
from riskwake.learn.fitting import FitLog, FitOptions
from riskwake.learn.holdout import commonest_origin, one_per_task
from riskwake.learn.locating import unseen_cases
from riskwake.learn.series import Trial, trial
from riskwake.learn.set_figures import Pool
from riskwake.learn.splits import FOLDS, folds_of
from riskwake.locate import conformal
from riskwake.locate.default_scorer import DefaultScorer
from riskwake.locate.finetuned import FineTuned
from riskwake.locate.first_error import FirstError
from riskwake.locate.light import LightScorer
from riskwake.locate.locator import built_in_scorer
from riskwake.locate.methods import Method
from riskwake.locate.scoring import StepScorer
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording
from riskwake.model.risk_profile import RiskProfile
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.risk.scorer import RiskModel


def cross_validate(
    recordings: Sequence[Recording],
    risk: RiskProfile,
    seed: int,
    log: FitLog,
    options: FitOptions,
    methods: Sequence[Method],
    alphas: Sequence[float],
) -> Evaluation:
    """Runs the whole of `fit` without each fifth of the tasks, and scores that fifth."""
    settings, recordings = risk.unfitted(), reviews.taught(recordings)
    examples = examples_of(recordings, RiskModel(Profile(risk=settings)), log)
    fold_of = folds_of((example.task for example in examples), seed, "evaluation")
    if len(fold_of) < FOLDS:
        raise InputError(f"evaluating needs runs of {FOLDS} tasks, and there are {len(fold_of)}")
    trials: list[Trial] = []
    pools: defaultdict[str, list[Pool]] = defaultdict(list)
    notes: list[str] = []
    for fold in log.progress(range(FOLDS), "Fitting folds"):
        quiet = FitLog()
        seen = [example for example in examples if fold_of[example.task] != fold]
        unseen = [example for example in examples if fold_of[example.task] == fold]
        fit = fit_examples(seen, settings, seed, quiet, options)
        trials += _trials(fit, unseen, seed, options)
        for name, pool in _pools(fit, unseen, seed, quiet, options).items():
            pools[name].append(pool)
        if len(quiet.skipped) > len(notes):
            notes = list(dict.fromkeys(quiet.skipped))
    # First comes the scorer that a fit on all the runs would give, even if only some folds had it.
    leading = [options.scorer and options.scorer.name, FineTuned.name, LightScorer.name]
    ordered = {name: pools[name] for name in (*leading, *pools) if name and name in pools}
    sets = set_figures.over_splits(ordered, methods, alphas, seed)
    found = _evaluation(trials, sets, seed, [f"A fold skipped {line}" for line in notes])
    return reviews.with_reviewer_figures(found, recordings, methods, alphas, seed)


def evaluate_profile(
    profile: Profile,
    recordings: Sequence[Recording],
    *,
    seed: int = 0,
    scorer: StepScorer | None = None,
    methods: Sequence[Method] = (Method(),),
    alphas: Sequence[float] = (DEFAULT_ALPHA,),
) -> Evaluation:
    """Measures a profile as it stands. The runs should be of tasks that it was not fitted on."""
    model, log, recordings = RiskModel(profile), FitLog(), reviews.taught(recordings)
    examples = examples_of(recordings, model, log)
    trials = [trial(example, model, example.assess(model), {}) for example in examples]
    scorer = scorer or built_in_scorer(profile)
    sets = []
    if calibration := profile.locate.calibrations.get(scorer.name):
        origin = calibration.origin
        failures = one_per_task(examples, origin, seed)
        failures = failures or one_per_task(examples, commonest_origin(examples), seed)
        runs = scored(unseen_cases(list(failures.values()), model), scorer, calibration.seed, log)
        for method in methods if runs else ():
            labelled = method.at_labels(calibration.runs)
            for alpha in alphas:
                if limit := conformal.threshold(labelled, alpha):
                    means = set_figures.with_limit(runs, method, limit).mean(0)
                    sets.append(
                        set_figures.figures_of(scorer.name, method.name, alpha, runs, means)
                    )
    notes = [f"Skipped {line}" for line in log.skipped]
    notes.append("Runs of tasks that the profile was fitted on would make these figures too good")
    found = _evaluation(trials, sets, seed, notes)
    return reviews.with_reviewer_figures(found, recordings, methods, alphas, seed)


def _trials(fit: Fit, unseen: Sequence[Example], seed: int, options: FitOptions) -> list[Trial]:
    model = RiskModel(fit.profile)
    ablations = Ablations(fit.risk, seed, oracle=options.oracle_supervision)
    lengths = [(run.task, float(len(run.nodes))) for run in fit.holdout.good_runs]
    longest_good = alarm_threshold(lengths, fit.profile.risk.false_alarms)
    return [
        trial(example, model, steps, ablations.risks(example, steps), longest_good)
        for example in unseen
        for steps in [example.assess(model)]
    ]


def _pools(
    fit: Fit, unseen: Sequence[Example], seed: int, log: FitLog, options: FitOptions
) -> dict[str, Pool]:
    """The failures that calibrated this fit join the unseen ones: it was fitted on neither."""
    held = fit.holdout.failures
    failures = [*held, *one_per_task(unseen, fit.holdout.origin, seed).values()]
    if not held:
        return {}
    cases = unseen_cases(failures, RiskModel(fit.profile))
    scorers = [options.scorer, built_in_scorer(fit.profile), DefaultScorer(), FirstError()]
    if len({case.task for case in fit.cases}) >= light.MIN_TASKS:
        scorers.append(PositionOnly(fit.cases, seed))
    pools = {}
    for name, scorer in {s.name: s for s in (*scorers, Uniform()) if s}.items():
        runs = scored(cases, scorer, seed, log)
        pools[name] = Pool(runs, len(held) * len(runs) // len(cases))
    if "local" in fit.profile.risk.predictors:
        runs = scored(unseen_cases(failures, RiskModel()), FirstError(), seed, log)
        pools[f"{FirstError.name}, no profile"] = Pool(runs, len(held))
    return pools


def _evaluation(
    trials: Sequence[Trial], sets: list[SetFigures], seed: int, notes: list[str]
) -> Evaluation:
    return Evaluation(
        runs=len(trials),
        tasks=len({trial.example.task for trial in trials}),
        failures=sum(bool(trial.example.failed) for trial in trials),
        estimators=risk_figures.estimators(trials, seed) if trials else {},
        calibration=risk_figures.calibration(trials),
        alarms=risk_figures.alarms(trials),
        unusual=risk_figures.unusual(trials),
        systems=risk_figures.systems(trials),
        sets=sets,
        notes=notes,
    )
