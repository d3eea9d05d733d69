"""`riskwake evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli.fit_options import FitFlags
from riskwake.cli.option_groups import with_option_groups
from riskwake.cli.options import Files, Seed, recordings_in
from riskwake.cli.scorer_options import Aggregator, ScorerFlags
from riskwake.cli.terminal import print_json, progress
from riskwake.formats.profile_file import load_profile
from riskwake.learn.fitting import FitLog
from riskwake.locate.defaults import AGGREGATOR, METHODS
from riskwake.model.errors import InputError
from riskwake.model.risk_profile import RiskProfile

EXAMPLES = """Examples:
riskwake evaluate labelled.jsonl
riskwake evaluate labelled.jsonl --alpha 0.1 --json --plots plots/
riskwake evaluate this-week.jsonl --profile profile/
riskwake export --app support | riskwake evaluate -"""

_ALPHAS = (0.1, 0.2, 0.3)
_PLOTTED_ALPHAS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


@with_option_groups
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
    aggregator: Aggregator = AGGREGATOR,
    *,
    fitting: FitFlags,
    scoring: ScorerFlags,
) -> None:
    """Measure what a fit gives on unseen tasks, in five folds, beside trivial baselines."""
    from riskwake.cli import charts, figure_tables
    from riskwake.learn.evaluate import cross_validate, evaluate_profile
    from riskwake.locate.conformal import checked_alpha
    from riskwake.locate.methods import FILTRATIONS, Method

    risk, options = fitting.settings() or RiskProfile(), fitting.options(scoring.load())
    names = dict.fromkeys(method or (METHODS if aggregator == AGGREGATOR else FILTRATIONS))
    methods = [Method(name, aggregator) for name in names]
    asked = sorted(set(map(checked_alpha, alpha or _ALPHAS)))
    alphas = sorted({*asked, *_PLOTTED_ALPHAS}) if plots else asked
    if profile and (risk != RiskProfile() or options != FitFlags().options(options.scorer)):
        raise InputError("--profile fits nothing, so it takes none of the options for fitting")
    loaded = load_profile(profile) if profile else None
    if plots:
        charts.prepare(plots)

    recordings = list(recordings_in(files, "Reading"))
    if loaded:
        found = evaluate_profile(
            loaded, recordings, seed=seed, scorer=options.scorer, methods=methods, alphas=alphas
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
