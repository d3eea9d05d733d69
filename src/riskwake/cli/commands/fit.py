"""`riskwake fit`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from riskwake.cli import fit_options as given
from riskwake.cli.options import Seed, StoreUrl, existing_store, recordings_in
from riskwake.cli.terminal import console, printable, progress
from riskwake.formats.profile_file import save_profile
from riskwake.model.errors import InputError
from riskwake.model.fit_report import FitReport
from riskwake.model.risk_profile import RiskProfile

EXAMPLES = """Examples:

riskwake fit labelled.jsonl --out profile/

riskwake fit labelled.jsonl --out profile/ --false-alarms 0.05

riskwake fit --app support"""


def fit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Run or span files; - is standard input."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder to write the profile to.")] = None,
    app: Annotated[
        str | None, typer.Option(help="Fit this app's stored runs, and store the profile.")
    ] = None,
    store: StoreUrl = None,
    activate: Annotated[
        bool, typer.Option("--activate", help="With --app: use the profile for new runs.")
    ] = False,
    seed: Seed = 0,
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
    """Fit a profile from recorded runs: whatever their labels allow."""
    if app is not None and files:
        raise InputError("give files or --app, not both")
    if app is None and (not files or out is None or store or activate):
        raise InputError(
            "give files and --out; or give --app, which --store and --activate go with"
        )
    from riskwake.learn.fit import fit
    from riskwake.learn.fitting import FitLog, FitOptions

    risk = given.risk_settings(
        signal, normalise_acceptance, estimate_acceptance, encoder, false_alarms
    )
    own = given.named_scorer(
        scorer, judge_url, judge_model, judge_context, judge_budget, judge_cache
    )
    options = FitOptions(oracle_supervision, calibrate_on, given.model_name(fine_tune), own, trees)
    log = FitLog(progress)
    if app is None:
        recordings = list(recordings_in(files or [], "Reading"))
        profile, runs = fit(recordings, risk, seed, log, options), len(recordings)
    else:
        from riskwake.monitor.refit import fit_app

        with existing_store(store) as opened:
            chosen = None if risk == RiskProfile() else risk
            profile, report = fit_app(opened, app, risk=chosen, seed=seed, log=log, options=options)
            if activate:
                opened.profiles.activate(app, report.profile_id)
        runs = report.runs
    if out is not None:
        save_profile(profile, out)
    for line in log.fitted:
        print(f"Fitted {printable(line)}.")
    for line in log.skipped:
        print(f"Skipped {printable(line)}.")
    if out is not None:
        print(f"Wrote profile {profile.id} to {out}, from {runs} runs.")
    if app is not None:
        _print_report(report, app, store, activated=activate)


def _print_report(report: FitReport, app: str, store: str | None, *, activated: bool) -> None:
    if (comparison := report.comparison) is None:
        print(f"Not compared: {report.not_compared}.")
    else:
        table = Table("", comparison.against or "no profile", "new", box=None, pad_edge=False)
        for row in comparison.rows():
            table.add_row(*row)
        console().print("", comparison.caption(), table, "", sep="\n")
    print(f"Stored profile {report.profile_id}, from {report.runs} runs.")
    command = shlex.join(["riskwake", "profiles", "--app", printable(app)])
    command += " --store STORE" if store else ""  # not repeated here, as it may hold a password
    if activated:
        print(f"It is active. To go back: {command} --restore")
    else:
        print(f"To use it: {command} --activate {report.profile_id}")
