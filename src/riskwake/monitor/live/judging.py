"""The outcome of an execution."""

from typing import TYPE_CHECKING, Any

from riskwake.model.run import Failed, Outcome
from riskwake.monitor.live.reviewing import review_attempt
from riskwake.monitor.live.verdicts import MAX_REASON, outcome_of
from riskwake.monitor.settings import Check
from riskwake.recover.calling import Caller
from riskwake.review.reviewer import Reviewer
from riskwake.risk.findings.check import NoFindings, verdict
from riskwake.util.faults import contained
from riskwake.util.plain import as_text

if TYPE_CHECKING:
    from riskwake.monitor.live.run import LiveRun


async def judge(
    check: Check | None,
    input: Any,
    output: Any,
    error: Exception | None,
    caller: Caller,
    live: "LiveRun | None" = None,
) -> Outcome | None:
    """None is unknown: there is no check, or it raised, or it gave no answer.

    A check may hand the decision to a reviewer, which reads the present attempt of `live`.
    """
    with contained("check"):
        if error is not None:
            reason = as_text(f"{type(error).__name__}: {error}", MAX_REASON)
            return Outcome(success=False, source="exception", reason=reason)
        answer = None if check is None else await caller.call(check, input, output)
        if isinstance(answer, NoFindings):
            answer = verdict(answer, await caller.offload(live.attempt.assessments) if live else ())
        if isinstance(answer, Failed):
            reason = as_text(str(answer.reason), MAX_REASON)
            return Outcome(success=False, source="check", reason=reason)
        if isinstance(answer, Reviewer):
            return await review_attempt(answer, live, caller) if live else None
        # Truthy, yet no pass: "the total is wrong", (False, "why"), or Failed with no reason.
        if (isinstance(answer, str | tuple) and answer) or callable(answer):
            raise TypeError(
                "a check must return True, False or riskwake.Failed(reason), "
                f"not a {type(answer).__name__}; the run's outcome is unknown"
            )
        if answer is not None:
            return outcome_of(answer)
    return None
