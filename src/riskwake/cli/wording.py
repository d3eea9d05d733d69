"""Runs, steps and suspects in a few words."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from rich.text import Text

from riskwake.cli.terminal import printable
from riskwake.model.assessment import Assessment
from riskwake.model.run import Outcome, Run
from riskwake.model.suspects import Suspects


def ranges(indices: Sequence[int]) -> str:
    """As in `0, 2–5`."""
    runs = [
        [i for _, i in group] for _, group in groupby(enumerate(indices), lambda p: p[1] - p[0])
    ]
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def steps_named(indices: Sequence[int]) -> str:
    return f"step{'s' * (len(indices) > 1)} {ranges(indices)}" if indices else "no step"


def suspects_line(suspects: Suspects) -> str:
    if guarantee := suspects.guarantee:
        backing = (
            f"{100 - 100 * guarantee.alpha:g}% coverage, "
            f"from {guarantee.n} failures with {guarantee.origin} labels"
        )
    else:
        backing = f"no guarantee: {printable(suspects.reason or '')}"
    top = "" if suspects.top is None else f", likeliest {suspects.top}"
    return f"{steps_named(suspects.steps)}{top} ({backing})"


def verdict(outcome: Outcome | None) -> Text:
    if outcome is None:
        return Text("outcome unknown", "dim")
    word = Text("passed", "green") if outcome.success else Text("failed", "red")
    return _attributed(word, outcome)


def _attributed(word: Text, outcome: Outcome) -> Text:
    return word + Text(", says the reviewer", "dim") if outcome.source == "review" else word


def run_fields(run: Run) -> dict[str, Any]:
    """For `--json`."""
    fields = run.model_dump(mode="json", exclude={"id", "pause_mark"})
    return {"run_id": run.id, "recovered": run.recovered, **fields}


def standing(run: Run) -> Text:
    if run.status != "ended":
        return Text(run.status, "yellow")
    if run.recovered and run.outcome and run.outcome.success:
        return _attributed(Text("repaired", "green"), run.outcome)
    return verdict(run.outcome)


def alarm_name(step: Assessment) -> str:
    return "unusual" if step.unusual else "alarm"
