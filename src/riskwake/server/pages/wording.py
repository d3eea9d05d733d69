"""The words that the pages have for recorded values."""

from riskwake.model.recovery_result import recovery_result
from riskwake.model.run import Outcome, Run
from riskwake.pipeline.prices import Cost

RESULTS = {
    "repaired": "Repaired",
    "rejected": "Repair rejected",
    "unchecked": "Re-run not judged",
    "not_repaired": "Not repaired",
    "running": "Re-running",
    "waiting": "Waiting for approval",
    "abandoned": "Abandoned",
    "blocked": "Blocked",
    "over_budget": "Out of attempts or budget",
    "declined": "Declined by the policy",
    "undo_failed": "An undo failed",
    "dry_run": "Dry run",
}
"""Of a run's recovery, and of the decision after one attempt."""

ACTIONS = {
    "executed": "made anew by the re-run",
    "replayed": "answered from the record, not run again",
    "undone": "undone",
    "undo_failed": "its undo failed, so it may still stand",
    "undo_interrupted": "its undo was interrupted, so it may still stand",
    "refused": "the re-run asked for it anew, and it was not run",
    "orphaned": "took effect, and the re-run did not ask for it",
}
LOOSE_ENDS = ACTIONS | {"executed": "a re-run made it, and the caller got no result that says so"}

TRIALS = {
    "repaired": "would be repaired",
    "not_repaired": "would not be repaired",
    "needs_effect": "trial inconclusive",
}
"""What came of shadow recovery."""

ORIGINS = {
    "person": "labels that people gave",
    "model": "a model's labels, so the step meant is the one that the model would name",
    "replay": "labels found by replay",
    "computed": "computed labels",
    "injected": "injected errors",
}

_JUDGES = {
    "check": "according to the app's check",
    "feedback": "according to feedback",
    "file": "according to its file",
    "alarm": "according to the alarm",
    "ledger": "according to the tool ledger",
    "review": "on the reviewer's word",
}


def verdict(outcome: Outcome) -> str:
    if outcome.source == "exception":
        return "Passed, in that it raised no error" if outcome.success else "Failed with an error"
    score = "" if outcome.score is None else f" (score {outcome.score:g})"
    return f"{'Passed' if outcome.success else 'Failed'}, {_JUDGES[outcome.source]}{score}"


def unpriced(cost: Cost) -> str:
    models = f" (of {', '.join(cost.unpriced_models[:5])})" if cost.unpriced_models else ""
    return f"No price is known for {cost.unpriced_tokens:,} of the tokens{models}."


def standing(run: Run) -> str:
    if run.outcome is not None and not run.outcome.success:
        return "failed"
    if run.status != "ended":
        return run.status
    if run.outcome is None:
        return "unknown"
    return "repaired" if recovery_result(run) == "repaired" else "passed"


def recovery_note(run: Run) -> str | None:
    """What a list adds to the run's standing."""
    result = recovery_result(run)
    if result == "dry_run" and run.shadow:
        return TRIALS[run.shadow.result]
    late = None if run.reopened is None else "late repair"
    words = RESULTS[result].lower() if result and result != "repaired" else None
    return words or late


def by_reviewer(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.source == "review"


def level(risk: float) -> str:
    return "high" if risk >= 0.6 else "medium" if risk >= 0.3 else "low"
