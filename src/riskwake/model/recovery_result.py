"""What recovery came to in a run. The store, the pages, the API and the metrics all ask here."""

from typing import Literal

from riskwake.model.run import Run, Status

RecoveryResult = Literal[
    "repaired",
    "rejected",  # a re-run passed, and feedback or a later review then failed it
    "unchecked",  # a re-run ended, and nothing has judged it
    "not_repaired",
    "running",
    "waiting",  # a re-run has paused for a person
    "abandoned",
    "blocked",
    "declined",
    "over_budget",
    "undo_failed",
    "dry_run",
]

_UNFINISHED: dict[Status, RecoveryResult] = {
    "running": "running",
    "paused": "waiting",
    "abandoned": "abandoned",
}


def recovery_result(run: Run) -> RecoveryResult | None:
    """None if no rollback was considered. `run.outcome` must have any feedback applied."""
    if not any(attempt.rollback for attempt in run.attempts):
        return None
    last = run.attempts[-1]
    decision = last.rollback.decision if last.rollback else "rolled_back"
    if decision == "over_budget" and last.number:
        return "not_repaired"  # it had the re-runs that it was allowed
    if decision != "rolled_back":
        return decision
    if run.status != "ended":
        return _UNFINISHED[run.status]
    if run.standing != last.number or (last.outcome and not last.outcome.success):
        return "not_repaired"
    if (outcome := run.outcome or last.outcome) is None:
        return "unchecked"
    if outcome.success:
        return "repaired"
    return "rejected" if last.outcome else "not_repaired"
