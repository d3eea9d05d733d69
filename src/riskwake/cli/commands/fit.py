"""`riskwake fit`."""

from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli import fit_options as given
from riskwake.cli.options import Files, Seed, recordings_in
from riskwake.cli.terminal import printable, progress
from riskwake.formats.profile_file import save_profile

EXAMPLES = """Examples:

riskwake fit labelled.jsonl --out profile/

riskwake fit labelled.jsonl --out profile/ --false-alarms 0.05"""


def fit(
    files: Files,
    out: Annotated[Path, typer.Option(help="The folder to write the profile to.")],
    seed: Seed = 0,
    signal: given.PreferredSignal = None,
    normalise_acceptance: given.NormaliseAcceptance = False,
    estimate_acceptance: given.EstimateAcceptance = False,
    encoder: given.EncoderName = None,
    false_alarms: given.FalseAlarms = 0.1,
    oracle_supervision: given.OracleSupervision = False,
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
    from riskwake.learn.fit import fit
    from riskwake.learn.fitting import FitLog, FitOptions

    risk = given.risk_settings(
        signal, normalise_acceptance, estimate_acceptance, encoder, false_alarms
    )
    own = given.named_scorer(
        scorer, judge_url, judge_model, judge_context, judge_budget, judge_cache
    )
    options = FitOptions(oracle_supervision, calibrate_on, given.model_name(fine_tune), own)
    recordings = list(recordings_in(files, "Reading"))
    log = FitLog(progress)
    profile = fit(recordings, risk, seed, log, options)
    save_profile(profile, out)
    for line in log.fitted:
        print(f"Fitted {printable(line)}.")
    for line in log.skipped:
        print(f"Skipped {printable(line)}.")
    print(f"Wrote profile {profile.id} to {out}, from {len(recordings)} runs.")
