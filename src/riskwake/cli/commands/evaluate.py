"""`riskwake evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli import fit_options as given
from riskwake.cli.options import Files, Seed, recordings_in
from riskwake.cli.terminal import print_json, progress
from riskwake.formats.profile_file import load_profile
from riskwake.model.errors import InputError

EXAMPLES = """Examples:

riskwake evaluate labelled.jsonl

riskwake evaluate labelled.jsonl --alpha 0.1 --json --plots plots/

riskwake evaluate this-week.jsonl --profile profile/"""

_ALPHAS = (0.1, 0.2, 0.3)
_PLOTTED_ALPHAS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def evaluate(
    files: Files,
    profile: Annotated[
        Path | None, typer.Option(help="Measure this profile as it stands, and fit nothing.")
    ] = None,
    alpha: Annotated[
        list[float] | None, typer.Option(help="May be repeated. Default: 0.1, 0.2 and 0.3.")
    ] = None,
    method: Annotated[list[str] | None, typer.Option(help="May be repeated. Default: all.")] = None,
    plots: Annotated[Path | None, typer.Option(help="A folder to draw charts into.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    seed: Seed = 0,
    aggregator: given.Aggregator = "sum",
    signal: given.PreferredSignal = None,
    normalise_acceptance: given.NormaliseAcceptance = False,
    estimate_acceptance: given.EstimateAcceptance = False,
    encoder: given.EncoderName = None,
    false_alarms: given.FalseAlarms = 0.1,
    oracle_supervision: given.OracleSupervision = False,
    trees: given.Trees = 120,
    calibrate_on: given.CalibrateOn = None,
    fine_tune: given.FineTune = None,
    scorer: given.ScorerName = None,
    judge_url: given.JudgeUrl = None,
    judge_model: given.JudgeModel = None,
    judge_context: given.JudgeContext = 8_000,
    judge_budget: given.JudgeBudget = 2_000_000,
    judge_cache: given.JudgeCache = None,
) -> None:
    """Measure what a fit gives on unseen tasks, in five folds, beside trivial baselines."""
    from riskwake.cli import charts, figure_tables
    from riskwake.learn.evaluate import cross_validate, evaluate_profile
    from riskwake.learn.fitting import FitLog, FitOptions
    from riskwake.locate.conformal import checked_alpha
    from riskwake.locate.methods import FILTRATIONS, METHODS, Method

    risk = given.risk_settings(
        signal, normalise_acceptance, estimate_acceptance, encoder, false_alarms
    )
    own = given.named_scorer(
        scorer, judge_url, judge_model, judge_context, judge_budget, judge_cache
    )
    options = FitOptions(oracle_supervision, calibrate_on, given.model_name(fine_tune), own, trees)
    names = dict.fromkeys(method or (METHODS if aggregator == "sum" else FILTRATIONS))
    methods = [Method(name, aggregator) for name in names]
    asked = sorted(set(map(checked_alpha, alpha or _ALPHAS)))
    alphas = sorted({*asked, *_PLOTTED_ALPHAS}) if plots else asked
    if profile and (risk != type(risk)() or options != FitOptions(scorer=own)):
        raise InputError("--profile fits nothing, so it takes none of the options for fitting")
    loaded = load_profile(profile) if profile else None
    if plots:
        charts.prepare(plots)

    recordings = list(recordings_in(files, "Reading"))
    if loaded:
        found = evaluate_profile(
            loaded, recordings, seed=seed, scorer=own, methods=methods, alphas=alphas
        )
    else:
        found = cross_validate(recordings, risk, seed, FitLog(progress), options, methods, alphas)
    if plots:
        charts.draw(found, plots)
    found = found.replace(sets=[row for row in found.sets if row.alpha in asked])
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        figure_tables.show(found)
