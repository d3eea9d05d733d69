"""Whether to try again after a failure, and the undoing that must come first."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from riskwake.model.report import Report
from riskwake.model.run import Barrier, Rollback
from riskwake.recover.calling import Caller
from riskwake.recover.correction import Redactor
from riskwake.recover.error_classes import class_of
from riskwake.recover.ledger import Ledger
from riskwake.recover.plan import Plan
from riskwake.recover.planner import Planner
from riskwake.recover.runtime import Rewindable
from riskwake.recover.settings import Recovery, Undo, overrun
from riskwake.util.http_errors import wait_asked

MAX_WAIT_SECONDS = 60
_FIRST_WAIT_SECONDS = 1.0

Containment = Callable[[str], AbstractContextManager[None]]


class Failure(NamedTuple):
    report: Report
    runtime: Rewindable
    obstacle: str | None
    barriers: Sequence[Barrier]
    tokens: int
    """What this call's re-runs have used so far."""
    reruns: int
    """How many of the run's re-runs count towards `max_attempts`."""
    redactors: Sequence[Redactor]
    error: Exception | None = None
    """What the attempt raised."""
    plan: Plan | None = None
    """The one that the attempt followed."""


class Recoverer:
    """Decides for one run."""

    def __init__(self, recovery: Recovery, contained: Containment) -> None:
        self.recovery = recovery
        self.ledger = Ledger(recovery)
        self._contained = contained
        self._began: float | None = None

    def over_budget(self, tokens: int) -> str | None:
        """Given the tokens that this call's re-runs have used."""
        if self._began is None:
            return None
        return overrun(self.recovery.budget, tokens, time.monotonic() - self._began)

    def start_the_clock(self) -> None:
        self._began = self._began or time.monotonic()

    def stop_the_clock(self) -> None:
        """The budget is for one call: the time that a person takes to answer is not ours."""
        self._began = None

    async def plan(self, failure: Failure, caller: Caller) -> Plan | Rollback:
        """What the policy wants, or the decision that there will be no rollback."""
        if failure.reruns >= self.recovery.max_attempts:
            return Rollback(decision="over_budget", reason="all attempts are used up")
        if reason := self.over_budget(failure.tokens):
            return Rollback(decision="over_budget", reason=reason)
        if reason := failure.obstacle or failure.runtime.obstacle():
            return Rollback(decision="blocked", reason=reason)
        proposal = self._propose(failure)
        if isinstance(proposal, Rollback):
            return proposal
        return await self._consult_policy(failure.report, proposal, caller)

    def _propose(self, failure: Failure) -> Plan | Rollback:
        error, steps = failure.error, failure.report.messages
        raised = next((step for step in reversed(steps) if step.error), None)
        from_model = raised is not None and raised.model is not None
        kind = error and class_of(error, self.recovery.errors, from_model=from_model)
        if error is None or kind == "correct":
            return self._planner(failure).propose()
        if kind == "stop":
            return Rollback(
                decision="declined", reason=f"no re-run can mend {type(error).__name__}"
            )
        asked = wait_asked(error)
        wait = _FIRST_WAIT_SECONDS * 2**failure.reruns if asked is None else asked
        spent = time.monotonic() - (self._began or time.monotonic())
        if spent + wait >= (self.recovery.budget.seconds or spent + MAX_WAIT_SECONDS):
            return Rollback(
                decision="over_budget", reason=f"it would have to wait {wait:g} seconds"
            )
        return self._planner(failure).resume(failure.plan, wait)

    def can_plan(self, failure: Failure) -> bool:
        return isinstance(self._planner(failure).propose(), Plan)

    def enforce(self, failure: Failure, plan: Plan) -> tuple[Rollback, set[str]]:
        """Against the ledger as it is now: a straggler may have called a tool since `plan`."""
        return self._planner(failure).enforce(plan)

    def _planner(self, failure: Failure) -> Planner:
        barriers = [*failure.barriers, *failure.runtime.barriers(), *self.ledger.barriers()]
        is_last = 0 < failure.reruns == self.recovery.max_attempts - 1
        return Planner(
            self.recovery,
            failure.report,
            failure.runtime,
            barriers,
            failure.redactors,
            is_last=is_last,
        )

    async def undo(self, step_ids: Collection[str], caller: Caller) -> str | None:
        """Takes back the calls of these steps. Stops at the first that fails, and says why."""
        self.start_the_clock()
        for intent in self.ledger.roll_back(step_ids):
            assert isinstance(intent.declaration, Undo)
            call = intent.unmasked or intent.call
            try:
                await caller.call(intent.declaration.fn, call, intent.entry.result)
            except Exception as error:
                self.ledger.undone(intent, "undo_failed")
                return f"undoing {intent.call.name} raised {type(error).__name__}: {error}"
            except BaseException:
                self.ledger.undone(intent, "undo_interrupted")
                raise
            self.ledger.undone(intent, "undone")
        return None

    async def _consult_policy(self, report: Report, plan: Plan, caller: Caller) -> Plan | Rollback:
        if self.recovery.policy is None:
            return plan
        with self._contained("policy"):
            answer = await caller.call(self.recovery.policy, report, plan)
            if answer is None:
                return Rollback(decision="declined")
            if not isinstance(answer, Plan):
                raise TypeError(
                    f"the policy must return a Plan or None, not a {type(answer).__name__}"
                )
            if not set(answer.steps) <= set(range(len(report.steps))):
                raise ValueError(
                    f"the policy's plan names steps that are not there: {answer.steps}"
                )
            return answer
        return Rollback(decision="declined", reason="the policy hook failed")
