"""`riskwake locate`."""

from typing import Annotated

import typer

from riskwake.cli.options import AsJson, Files, ProfilePath, profile_or_empty, recordings_in
from riskwake.cli.terminal import print_json, printable
from riskwake.cli.wording import suspects_line

EXAMPLES = """Examples:

riskwake locate failed.jsonl

riskwake locate failed.jsonl --profile profile/ --alpha 0.1 --json"""


def locate(
    files: Files,
    profile: ProfilePath = None,
    alpha: Annotated[
        float, typer.Option(help="The share of failures in which the set may miss the error.")
    ] = 0.2,
    method: Annotated[str | None, typer.Option(help="twf-tails (the default) or twf.")] = None,
    as_json: AsJson = False,
) -> None:
    """Name the suspect steps of each run that is not marked successful."""
    from riskwake.engine.graph import assess
    from riskwake.locate.conformal import checked_alpha
    from riskwake.locate.locator import Locator
    from riskwake.risk.scorer import RiskModel

    checked_alpha(alpha)
    loaded = profile_or_empty(profile)
    model, locator = RiskModel(loaded), Locator(loaded, method)
    for recording in recordings_in(files, "Locating in"):
        if recording.success:
            continue
        run, steps = recording.run, recording.steps
        suspects = locator.locate(run, steps, assess(model, run.task, steps), alpha)
        if as_json:
            ends = {"first": suspects.first, "last": suspects.last}
            print_json({"run_id": run.id, **ends, **suspects.model_dump(mode="json")})
        else:
            print(f"{printable(run.id)}: {suspects_line(suspects)}")
