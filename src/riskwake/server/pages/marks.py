"""What recovery did to a run's steps and calls, and what the caller got in the end."""

from typing import NamedTuple

from pydantic import JsonValue

from riskwake.model.errors import RecoveryFailed
from riskwake.model.recording import StoredRun
from riskwake.model.run import Action, Attempt, Effect, Run

_UNSETTLED = ("undo_failed", "undo_interrupted", "orphaned")


class Call(NamedTuple):
    tool: str
    arguments: JsonValue
    actions: list[Action]
    """What became of it, in order."""
    loose: bool
    """Whether someone must check it."""
    attempt: int
    step_id: str | None
    step: int | None
    """Its index. None if no step was recorded for it, as for all of 0.1.0's."""


def calls_of(stored: StoredRun) -> list[Call]:
    """Each call once, in the order in which recovery came to them."""
    steps = {step.id: (step, scores) for step, scores in stored.steps}
    loose = set(map(id, loose_ends(stored.run)))
    calls: dict[object, Call] = {}
    for attempt in stored.run.attempts:
        for effect in attempt.effects:
            call = Call(
                effect.tool,
                effect.arguments,
                [],
                id(effect) in loose,
                attempt.number,
                effect.step_id,
                None,
            )
            key: object = id(effect)
            if effect.step_id in steps:
                step, scores = steps[effect.step_id]
                call = call._replace(attempt=step.attempt, step=scores.index)
                if effect.arguments is None and step.answers and step.answers.name == effect.tool:
                    call = call._replace(arguments=step.answers.arguments)
                key = _identity(effect)
            calls[key] = call._replace(actions=[*calls.get(key, call).actions, effect.action])
    return list(calls.values())


def calls_by_step(calls: list[Call]) -> dict[str | None, list[Call]]:
    by_step: dict[str | None, list[Call]] = {}
    for call in calls:
        by_step.setdefault(call.step_id, []).append(call)
    return by_step


def loose_ends(run: Run) -> list[Effect]:
    """The calls that leave the world unlike what the caller was told."""
    effects = [effect for attempt in run.attempts for effect in attempt.effects]
    loose = [effect for effect in effects if effect.action in _UNSETTLED]
    if run.raised == RecoveryFailed.__name__ or run.status == "abandoned":
        dealt_with = {_identity(effect) for effect in effects if effect.action != "executed"}
        made = (
            e for attempt in run.attempts[1:] for e in attempt.effects if e.action == "executed"
        )
        loose += [effect for effect in made if _identity(effect) not in dealt_with]
    return loose


def _identity(effect: Effect) -> object:
    return effect.step_id, effect.tool, repr(effect.arguments)


def discarded(stored: StoredRun, attempt: Attempt) -> dict[int, str]:
    """The mark for each of the attempt's steps that recovery gave up, or would have, by index."""
    run, rollback = stored.run, attempt.rollback
    over = run.status == "ended"
    if rollback and rollback.decision == "rolled_back":
        # Where no re-run did better, the caller got this attempt's result after all.
        reinstated = over and attempt.number == run.standing
        return dict.fromkeys(rollback.redo, "reinstated" if reinstated else "discarded")
    if over and attempt.number != run.standing:
        own = (scores.index for step, scores in stored.steps if step.attempt == attempt.number)
        return dict.fromkeys(own, "discarded")
    return dict.fromkeys(rollback.redo if rollback else (), "would be discarded")


def returned(run: Run) -> bool:
    """Whether the caller surely got the standing attempt's result. 0.1.0 recorded no `raised`."""
    if run.status != "ended" or run.raised or not run.attempts:
        return False
    attempt = run.attempts[run.standing]
    if attempt.outcome is None or attempt.outcome.success:
        return True
    undo_failed = attempt.rollback is not None and attempt.rollback.decision == "undo_failed"
    return attempt.outcome.source in ("check", "review") and not (attempt.number or undo_failed)
