"""`riskwake show`."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import typer
from pydantic import JsonValue
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from riskwake.cli.options import AsJson, ProfilePath, StoreUrl, existing_store, profile_or_empty
from riskwake.cli.review_wording import review_line
from riskwake.cli.terminal import console, print_json, printable, risk_bar
from riskwake.cli.wording import ranges, run_fields, standing, steps_named, suspects_line, verdict
from riskwake.model.assessment import Assessment, summarise
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.recording import StoredRun, outcome_of
from riskwake.model.run import Attempt, Rollback
from riskwake.model.step import Step

EXAMPLES = """Examples:
riskwake show 3f9a
riskwake show 3f9a --store sqlite:///runs.db --json"""

_DECISIONS = {
    "rolled_back": "Rolled back",
    "dry_run": "Dry run: would have rolled back",
    "declined": "The policy declined to roll back",
    "blocked": "Could not roll back",
    "over_budget": "Did not roll back again",
    "undo_failed": "An undo failed while rolling back",
}
_ACTIONS = {
    "executed": "called",
    "replayed": "not called again, but answered with its earlier result",
    "undone": "undone",
    "undo_failed": "its undo failed, so it may still stand",
    "undo_interrupted": "its undo was interrupted, so it may still stand",
    "refused": "refused, and the earlier call stands",
    "orphaned": "took effect, though the repaired run does not call it",
}


def show(
    run: Annotated[str, typer.Argument(help="A run's id, or the start of it.")],
    store: StoreUrl = None,
    profile: ProfilePath = None,
    as_json: AsJson = False,
) -> None:
    """Draw one run: the risk of each step, the suspect steps, and each attempt."""
    with existing_store(store) as opened:
        stored = opened.load(run)
        if stored is None:
            matches = opened.runs(id_prefix=run, limit=2)
            if len(matches) > 1:
                raise InputError(f"the ids of several runs start with {run!r}; give more of it")
            stored = opened.load(matches[0].id) if matches else None
        if stored is None:
            raise InputError(f"no run {run!r} in the store; `riskwake runs` lists them")
        its_own = opened.profiles.load(stored.run.profile_id) if stored.run.profile_id else None
    stored = _located(stored, its_own or profile_or_empty(profile))
    if as_json:
        steps = [assessment for _, assessment in stored.attempt(stored.run.standing)]
        review = {"review": stored.review and stored.review.model_dump(mode="json")}
        print_json(run_fields(stored.run) | review | summarise(stored.run.id, steps))
    else:
        console().print(*_draw(stored), sep="\n")


def _located(stored: StoredRun, profile: Profile) -> StoredRun:
    """A run that only later feedback failed has no suspects yet."""
    from riskwake.locate.locator import Locator

    run = stored.run
    attempts = list(run.attempts or (Attempt(),))
    if run.outcome is None or run.outcome.success or attempts[run.standing].suspects:
        return stored
    if profile.id not in (None, run.profile_id):
        raise InputError(f"the run was scored with profile {run.profile_id}, not {profile.id}")
    pairs = stored.attempt(run.standing)
    suspects = Locator(profile).locate(run, [step for step, _ in pairs], [a for _, a in pairs])
    if profile.id != run.profile_id:
        suspects = suspects.replace(reason=f"name profile {run.profile_id} with --profile")
    attempts[run.standing] = attempts[run.standing].replace(suspects=suspects)
    return replace(stored, run=run.replace(attempts=tuple(attempts)))


def _draw(stored: StoredRun) -> Iterator[RenderableType]:
    run = stored.run
    yield Text.assemble(
        (f"Run {printable(run.id)}", "bold"), f"  {printable(run.app)}  ", standing(run)
    )
    if run.task:
        yield Text(f"Task: {printable(run.task)[:300]}")
    if run.outcome and run.outcome.source == "feedback":
        yield Text.assemble(
            "Feedback: ", verdict(run.outcome), f" {printable(run.outcome.reason or '')}"
        )
    for attempt in run.attempts or (Attempt(),):
        title = f"Re-run {attempt.number}" if attempt.number else "First execution"
        review = stored.review_of(attempt.number)
        outcome = attempt.outcome or (outcome_of(review) if review else None)
        reason = attempt.outcome and attempt.outcome.reason
        because = f": {printable(reason)}" if reason else ""
        yield Text.assemble("\n", (title, "bold"), "  ", verdict(outcome), because)
        yield _steps_table(attempt, stored.attempt(attempt.number))
        yield from _finding_lines(attempt, stored)
        if review:
            yield Text(f"Review: {printable(review_line(review))}")
        if attempt.corrected:
            yield Text(f"The correction reached {printable(', '.join(attempt.corrected))}.")
        yield from (Text(printable(f"{line}.")) for line in attempt.undelivered)
        for effect in attempt.effects:
            asked = f"({_arguments(effect.arguments)})" if effect.arguments else ""
            yield Text(printable(f"Tool {effect.tool}{asked}: {_ACTIONS[effect.action]}."))
        if attempt.suspects:
            yield Text(f"▶ Suspects: {suspects_line(attempt.suspects)}")
        if attempt.rollback:
            yield from _rollback_lines(attempt.rollback)
    yield from _closing_lines(stored)


def _finding_lines(attempt: Attempt, stored: StoredRun) -> Iterator[Text]:
    steps = [scores for _, scores in stored.attempt(attempt.number)]
    for step in steps:
        for finding in step.findings:
            yield Text(f"! Step {step.index}, {printable(finding.rule)}: ", "yellow") + Text(
                printable(finding.message)
            )
            if finding.evidence:
                yield Text(f"    {printable(finding.evidence)}", "dim")
    if alarmed := next((step for step in steps if step.alarm), None):
        unusual = "The run is among the app's most unusual, which need not be a failure"
        words = unusual if alarmed.unusual else "The alarm was raised"
        yield Text(f"{words}, from step {alarmed.index}.", "red")


def _closing_lines(stored: StoredRun) -> Iterator[Text]:
    first = {step.id: scores.index for step, scores in stored.attempt(0)}
    for label in stored.labels:
        if label.step_id in first:
            yield Text(f"Label: step {first[label.step_id]} is {label.says} ({label.origin}).")
    if not all(scores.calibrated for _, scores in stored.steps):
        yield Text("\nRisk here is a score, not a probability.", "dim")
    if stored.run.profile_id is None:
        fit = f"riskwake fit --app {printable(shlex.quote(stored.run.app))} --activate"
        yield Text(f"To learn what is usual for this app, and from any labels: `{fit}`.", "dim")


def _steps_table(attempt: Attempt, steps: list[tuple[Step, Assessment]]) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    for header in ("", "step", "agent", "from", "local", "risk"):
        table.add_column(header, no_wrap=True, max_width=20)
    table.add_column("said", no_wrap=True, ratio=1)
    suspects = set(attempt.suspects.steps if attempt.suspects else ())
    for step, scores in steps:
        kept = step.attempt < attempt.number
        table.add_row(
            Text("▶", "red") if scores.index in suspects else "",
            str(scores.index),
            printable(step.agent),
            ranges(scores.parents),
            f"{scores.local:.2f}",
            risk_bar(scores.risk),
            "(kept) " * kept + _said(step),
            style="dim" if kept else None,
        )
    return table


def _said(step: Step) -> str:
    error = [f"{step.error}:"] if step.error else []
    calls = [f"→ {call.name}({_arguments(call.arguments)})" for call in step.tool_calls]
    if step.answers:
        calls.append(f"← {step.answers.name}({_arguments(step.answers.arguments)})")
    text = "(text not stored)" if step.content is None else step.content[:300]
    return printable(" ".join([*error, text, *calls])).strip()


def _arguments(arguments: JsonValue) -> str:
    if isinstance(arguments, dict):
        return ", ".join(f"{name}={value!r}" for name, value in arguments.items())[:300]
    return "" if arguments is None else repr(arguments)[:300]


def _rollback_lines(rollback: Rollback) -> Iterator[Text]:
    redo = f" {steps_named(rollback.redo)}" if rollback.redo else ""
    because = f": {printable(rollback.reason)}" if rollback.reason else "."
    yield Text(f"↩ {_DECISIONS[rollback.decision]}{redo}{because}")
    for barrier in rollback.barriers:
        fix = f" To lift it: {barrier.fix}" if barrier.fix else ""
        yield Text(printable(f"  Barrier: {barrier.reason}.{fix}"), "yellow")
