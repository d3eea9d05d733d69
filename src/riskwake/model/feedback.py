"""Feedback, given as a flag or as a score."""

from riskwake.model.errors import InputError
from riskwake.model.run import Outcome

DEFAULT_THRESHOLD = 0.5


def feedback_outcome(
    success: bool | None, score: float | None, reason: str | None, threshold: float | None = None
) -> Outcome:
    """Without `success`, a score passes if it is at least the threshold."""
    if success is None:
        if score is None:
            raise InputError("feedback needs `success` or a `score`")
        if threshold is None and not 0 <= score <= 1:
            # One star of five would pass for a success.
            raise InputError(
                f"a score outside 0 to 1 (got {score:g}) needs `success` or a `threshold`"
            )
        success = score >= (DEFAULT_THRESHOLD if threshold is None else threshold)
    return Outcome(success=success, source="feedback", reason=reason, score=score)
