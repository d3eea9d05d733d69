"""`riskwake score`."""

from rich.text import Text

from riskwake.cli.options import AsJson, Files, ProfilePath, profile_or_empty, recordings_in
from riskwake.cli.terminal import console, print_json, printable, risk_bar
from riskwake.cli.wording import alarm_name
from riskwake.model.assessment import summarise

EXAMPLES = """Examples:
riskwake score runs.jsonl
riskwake score runs.jsonl.gz --profile profile/ --json"""


def score(files: Files, profile: ProfilePath = None, as_json: AsJson = False) -> None:
    """Stream recorded runs through the engine, and print each one's risk."""
    from riskwake.engine.graph import assess
    from riskwake.risk.blend import AT_END
    from riskwake.risk.scorer import RiskModel

    model = RiskModel(profile_or_empty(profile))
    out = console()
    uncalibrated, fitted = False, AT_END in model.profile.risk.predictors
    for recording in recordings_in(files, "Scoring"):
        steps = assess(model, recording.run.task, recording.steps)
        summary = summarise(recording.run.id, steps)
        if as_json:
            print_json(summary)
            continue
        uncalibrated |= not summary["calibrated"]
        alarm = summary["alarm_step"]
        rules = dict.fromkeys(finding.rule for step in steps for finding in step.findings)
        line = Text.assemble(
            risk_bar(summary["risk"]),
            f" {len(steps):4} steps  {printable(recording.run.id)}",
            ("" if alarm is None else f"  {alarm_name(steps[alarm])} at step {alarm}", "red"),
            (f"  {', '.join(rules)}" if rules else "", "yellow"),
        )
        out.print(line, soft_wrap=True)
    if uncalibrated:
        cause = "Where the profile does not apply" if fitted else "Until it is fitted on outcomes"
        out.print(f"{cause}, risk ranks runs and is not a probability.", style="dim")
