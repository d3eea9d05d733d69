"""The outcome of an execution."""

from typing import Any

from riskwake.model.run import Failed, Outcome
from riskwake.monitor.settings import Check
from riskwake.recover.calling import Caller
from riskwake.util.faults import contained

MAX_REASON = 2000


async def judge(
    check: Check | None, input: Any, output: Any, error: Exception | None, caller: Caller
) -> Outcome | None:
    """None is unknown: there is no check, or it raised, or it gave no answer."""
    with contained("check"):
        if error is not None:
            reason = f"{type(error).__name__}: {error}"[:MAX_REASON]
            return Outcome(success=False, source="exception", reason=reason)
        answer = None if check is None else await caller.call(check, input, output)
        if isinstance(answer, Failed):
            return Outcome(success=False, source="check", reason=str(answer.reason)[:MAX_REASON])
        # Truthy, yet no pass: "the total is wrong", (False, "why"), or Failed with no reason.
        if (isinstance(answer, str | tuple) and answer) or callable(answer):
            raise TypeError(
                "a check must return True, False or riskwake.Failed(reason), "
                f"not a {type(answer).__name__}; the run's outcome is unknown"
            )
        if answer is not None:
            return Outcome(success=bool(answer), source="check")
    return None
