"""`riskwake locate`."""

import sys
from typing import Annotated

import typer

from riskwake.cli.option_groups import with_option_groups
from riskwake.cli.options import AsJson, Files, ProfilePath, profile_or_empty, recordings_in
from riskwake.cli.scorer_options import Aggregator, ScorerFlags
from riskwake.cli.terminal import print_json, printable
from riskwake.cli.wording import suspects_line
from riskwake.locate.defaults import AGGREGATOR, METHOD, METHODS
from riskwake.model.suspects import DEFAULT_ALPHA

EXAMPLES = """Examples:
riskwake locate failed.jsonl
riskwake locate failed.jsonl --profile profile/ --alpha 0.1 --json"""


@with_option_groups
def locate(
    files: Files,
    profile: ProfilePath = None,
    alpha: Annotated[
        float, typer.Option(help="The share of failures in which the set may miss the error.")
    ] = DEFAULT_ALPHA,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(METHODS)}.")] = METHOD,
    as_json: AsJson = False,
    aggregator: Aggregator = AGGREGATOR,
    *,
    scoring: ScorerFlags,
) -> None:
    """Name the suspect steps of each run that is not marked successful."""
    from riskwake.engine.graph import assess
    from riskwake.locate.conformal import checked_alpha
    from riskwake.locate.drift import MAX_RUNS, drift
    from riskwake.locate.locator import Locator
    from riskwake.review.step_scores import scorer_of
    from riskwake.risk.scorer import RiskModel

    checked_alpha(alpha)
    own, loaded = scoring.load(), profile_or_empty(profile)
    model, locator = RiskModel(loaded), Locator(loaded, method, scorer=own, aggregator=aggregator)
    by_task = {}
    for recording in recordings_in(files, "Locating in"):
        if recording.success:
            continue
        run, steps = recording.run, recording.steps
        assessments = assess(model, run.task, steps)
        by_task[recording.task_key] = assessments
        if len(by_task) > MAX_RUNS:
            del by_task[next(iter(by_task))]
        reviewer = None if own else scorer_of(recording.review)
        using = (
            Locator(loaded, method, scorer=reviewer, aggregator=aggregator) if reviewer else locator
        )
        suspects = using.locate(run, steps, assessments, alpha)
        if as_json:
            ends = {"first": suspects.first, "last": suspects.last}
            print_json({"run_id": run.id, **ends, **suspects.model_dump(mode="json")})
        else:
            print(f"{printable(run.id)}: {suspects_line(suspects)}")
    if not by_task:
        print("riskwake: every run is marked successful, so none was located", file=sys.stderr)
    if (found := drift(loaded, list(by_task.values()))) and found.drifted:
        print(
            f"riskwake: these runs differ from the calibration runs in their {found.differs_in} "
            f"(p = {found.p_value:g}), so the guarantee may not hold; label some and fit again",
            file=sys.stderr,
        )
