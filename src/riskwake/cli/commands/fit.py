"""`riskwake fit`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from riskwake.cli.fit_options import FitFlags
from riskwake.cli.option_groups import with_option_groups
from riskwake.cli.options import Seed, StoreUrl, existing_store, recordings_in
from riskwake.cli.scorer_options import ScorerFlags
from riskwake.cli.terminal import console, printable, progress
from riskwake.formats.profile_file import save_profile
from riskwake.learn.fitting import FitLog
from riskwake.model.errors import InputError
from riskwake.model.fit_report import FitReport
from riskwake.model.risk_profile import RiskProfile

EXAMPLES = """Examples:
riskwake fit labelled.jsonl --out profile/
riskwake fit labelled.jsonl --out profile/ --false-alarms 0.05
riskwake fit --app support"""


@with_option_groups
def fit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Run or span files; - is standard input."),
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
    *,
    fitting: FitFlags,
    scoring: ScorerFlags,
) -> None:
    """Fit a profile from recorded runs: whatever their labels allow."""
    if app is not None and files:
        raise InputError("give files or --app, not both")
    if app is None and (not files or out is None or store or activate):
        raise InputError(
            "give files and --out; or give --app, which --store and --activate go with"
        )
    from riskwake.learn.fit import fit

    risk, options = fitting.settings(), fitting.options(scoring.load())
    log = FitLog(progress)
    if app is None:
        recordings = list(recordings_in(files or [], "Reading"))
        profile = fit(recordings, risk or RiskProfile(), seed, log, options)
        runs = len(recordings)
    else:
        from riskwake.pipeline.calibration.refit import fit_app

        with existing_store(store) as opened:
            profile, report = fit_app(opened, app, risk=risk, seed=seed, log=log, options=options)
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
