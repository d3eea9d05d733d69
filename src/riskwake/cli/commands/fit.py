"""`riskwake fit`."""

from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli.options import Files, Seed, recordings_in
from riskwake.cli.terminal import progress
from riskwake.formats.profile_file import save_profile
from riskwake.model.risk_profile import RiskProfile, Signal

EXAMPLES = """Examples:

riskwake fit labelled.jsonl --out profile/"""


def fit(
    files: Files,
    out: Annotated[Path, typer.Option(help="The folder to write the profile to.")],
    seed: Seed = 0,
    signal: Annotated[
        Signal | None, typer.Option(help="The signal to prefer where a step has several.")
    ] = None,
    normalise_acceptance: Annotated[
        bool,
        typer.Option("--normalise-acceptance", help="Make each step's acceptances sum to 1."),
    ] = False,
) -> None:
    """Fit a profile from recorded runs: whatever their labels allow."""
    from riskwake.learn.fit import fit
    from riskwake.learn.fitting import FitLog

    recordings = list(recordings_in(files, "Reading"))
    log = FitLog(progress)
    risk = RiskProfile(signal=signal, normalise_acceptance=normalise_acceptance)
    profile = fit(recordings, risk, seed, log)
    save_profile(profile, out)
    for line in log.fitted:
        print(f"Fitted {line}.")
    for line in log.skipped:
        print(f"Skipped {line}.")
    print(f"Wrote profile {profile.id} to {out}, from {len(recordings)} runs.")
