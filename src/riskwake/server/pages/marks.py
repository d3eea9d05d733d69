"""What recovery did to a run's steps and calls, and what the caller got in the end."""

from typing import NamedTuple

from pydantic import JsonValue

from riskwake.model.recording import StoredRun
from riskwake.model.run import Attempt, Effect, Run

NEEDS_A_PERSON = ("undo_failed", "undo_interrupted", "orphaned")
"""The actions that leave the world unlike what the run's result says."""


class Call(NamedTuple):
    """An effect, with the step that made it."""

    effect: Effect
    arguments: JsonValue
    attempt: int
    step: int | None
    """Its index. None if no step was recorded for it, as for all of 0.1.0's."""


def calls_of(stored: StoredRun) -> list[Call]:
    """In the order in which recovery dealt with them."""
    steps = {step.id: (step, scores) for step, scores in stored.steps}
    calls = []
    for attempt in stored.run.attempts:
        for effect in attempt.effects:
            call = Call(effect, effect.arguments, attempt.number, None)
            if effect.step_id in steps:
                step, scores = steps[effect.step_id]
                call = call._replace(attempt=step.attempt, step=scores.index)
                if effect.arguments is None and step.answers and step.answers.name == effect.tool:
                    call = call._replace(arguments=step.answers.arguments)
            calls.append(call)
    return calls


def calls_by_step(calls: list[Call]) -> dict[str | None, list[Call]]:
    by_step: dict[str | None, list[Call]] = {}
    for call in calls:
        by_step.setdefault(call.effect.step_id, []).append(call)
    return by_step


def discarded(run: Run, attempt: Attempt) -> dict[int, str]:
    """The mark for each step that the attempt's rollback reached, by index."""
    if (rollback := attempt.rollback) is None:
        return {}
    if rollback.decision != "rolled_back":
        return dict.fromkeys(rollback.redo, "would be discarded")
    # Where no re-run did better, the caller got this attempt's result after all.
    reinstated = run.status == "ended" and attempt.number == run.standing
    return dict.fromkeys(rollback.redo, "reinstated" if reinstated else "discarded")


def returned(run: Run) -> bool:
    """Whether the caller surely got the standing attempt's result. 0.1.0 recorded no `raised`."""
    if run.status != "ended" or run.raised or not run.attempts:
        return False
    attempt = run.attempts[run.standing]
    if attempt.outcome is None or attempt.outcome.success:
        return True
    undo_failed = attempt.rollback is not None and attempt.rollback.decision == "undo_failed"
    return attempt.outcome.source in ("check", "review") and not (attempt.number or undo_failed)
