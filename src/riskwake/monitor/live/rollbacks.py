"""The rollbacks of one call: whether there is one, from which attempt, and the undos before it."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from riskwake.model.run import Barrier, Rollback
from riskwake.model.suspects import unguaranteed
from riskwake.monitor.live.execution import Execution, Shared
from riskwake.monitor.live.leases import LeaseKeeper
from riskwake.monitor.live.results import Result
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.privacy import Privacy
from riskwake.recover.calling import Caller
from riskwake.recover.plan import Plan
from riskwake.recover.recoverer import Failure
from riskwake.util.faults import contained, warn_once

_PAUSED = "the run paused for a person, and what came before stands"
_NOT_RECORDED = "the store is out of reach, so an undo that was cut short would go untold"


class Decision(NamedTuple):
    rollback: Rollback
    following: Execution | None = None
    base: Result | None = None
    """What `following` was forked from."""
    redo: Collection[str] = ()
    plan: Plan | None = None


def pauses_of(live: LiveRun) -> list[Barrier]:
    """As a call begins, any steps are from before a pause."""
    return [Barrier(step_id=step.id, name="pause", reason=_PAUSED) for step in live.attempt.steps]


class Rollbacks:
    def __init__(
        self, live: LiveRun, leases: LeaseKeeper | None, pauses: Sequence[Barrier]
    ) -> None:
        """A trial has no `leases`."""
        assert live.recoverer is not None
        self._live, self._recoverer, self._leases = live, live.recoverer, leases
        self._barriers = pauses
        self._base: Result | None = None
        self._plan: Plan | None = None

    async def decide(self, results: Sequence[Result], caller: Caller) -> Decision:
        """For the last of the results, which has failed."""
        live, recoverer, result = self._live, self._recoverer, results[-1]
        with contained("recovery"):
            await caller.offload(live.locate)
            base, failure = self._start(results)
            plan = await recoverer.plan(failure, caller)
            if isinstance(plan, Rollback):
                return Decision(plan)
            with live.attempt.gate:
                rollback, redo = recoverer.enforce(failure, plan)
                if rollback.decision != "rolled_back":
                    return Decision(rollback)
                following = base.execution.fork(redo)
                live.attempt.withdraw()
            if base is not result:
                self._barriers = list(failure.barriers)
                recoverer.ledger.reinstate()
                own = range(live.attempt.kept, len(live.attempt.steps))
                rollback = rollback.replace(redo=tuple(own))
            return Decision(rollback, following, base, redo, plan)
        return Decision(Rollback(decision="blocked", reason="a fault in riskwake"))

    async def carry_out(self, decision: Decision, result: Result, caller: Caller) -> Decision:
        """Runs the undos, and begins the next attempt unless they fail."""
        live = self._live
        if decision.plan and decision.plan.wait:
            self._recoverer.start_the_clock()
            await caller.sleep(decision.plan.wait)
        if decision.base and (reason := await _interference(decision.base.execution)):
            decision = Decision(Rollback(decision="blocked", reason=reason))
        if decision.following and self._recoverer.recovery.late:
            result.ledger = self._recoverer.ledger.state()
        if decision.following and (obstacle := await self._undo(decision.redo, caller)):
            decision = Decision(obstacle)
        self._note(decision.rollback)
        live.end_attempt(result.outcome)
        if (base := decision.base) is not None and (plan := decision.plan):
            self._base, self._plan = base, plan
            live.roll_back(base.number, decision.redo, plan.correction, plan.agents)
        return decision

    def _start(self, results: Sequence[Result]) -> tuple[Result, Failure]:
        """The attempt to fork from. After a refusal that is the one in which the call stands."""
        live, result = self._live, results[-1]
        first = live.run.reopened or 0  # each late repair has its own allowance
        reruns = sum(attempt.forked_from is None for attempt in live.run.attempts[first + 1 :])
        failure = partial(
            Failure,
            obstacle=live.attempt.unsound,
            tokens=live.tokens_since(results[0].number),
            redactors=[Privacy(redact=each.redact) for each in live.privacies],
        )
        if self._base and self._base.whole and (calls := self._recoverer.ledger.cause_of_refusal()):
            # The refused attempt does not count: without the declaration it had not been made.
            after_the_call = failure(
                live.report(self._base.number),
                self._base.execution,
                barriers=[*self._barriers, *calls],
                reruns=reruns - 1,
            )
            if self._recoverer.can_plan(after_the_call):
                return self._base, after_the_call
        report = live.report(result.number)
        return result, failure(
            report,
            result.execution,
            barriers=self._barriers,
            reruns=reruns,
            error=result.error if result.whole else None,
            plan=self._plan,
        )

    async def _undo(self, redo: Collection[str], caller: Caller) -> Rollback | None:
        live = self._live
        if self._leases is None:
            return await self._undo_now(redo, caller)
        live.at_stake = at_stake = self._recoverer.ledger.at_stake(redo)
        self._leases.hold(live.run.id)
        try:
            if at_stake:
                live.record()
                recorded = await caller.offload(partial(self._leases.confirm, live.run.id))
                if not recorded and any(effect.action != "orphaned" for effect in at_stake):
                    return Rollback(decision="blocked", reason=_NOT_RECORDED)
        finally:
            live.at_stake = ()
        return await self._undo_now(redo, caller)

    async def _undo_now(self, redo: Collection[str], caller: Caller) -> Rollback | None:
        failure = await self._recoverer.undo(redo, caller)
        return Rollback(decision="undo_failed", reason=failure) if failure else None

    def _note(self, rollback: Rollback) -> None:
        live = self._live
        live.amend(rollback=rollback)
        suspects = live.run.attempts[-1].suspects
        if suspects and rollback.barriers:
            reason = f"a barrier: {rollback.barriers[0].reason}"
            live.amend(suspects=unguaranteed(suspects, reason))
        for barrier in rollback.barriers:
            if barrier.fix:
                warn_once(f"{barrier.reason}, so no rollback passes it. Add {barrier.fix}")
        for effect in live.run.attempts[-1].effects:
            if effect.action == "refused":
                warn_once(
                    f"a re-run was stopped before it called {effect.tool} anew. To repair such "
                    "a call, declare it with Undo(fn), or raise on a wrong value before it is made"
                )
        if rollback.decision == "blocked" and not rollback.barriers:
            warn_once(f"{live.run.app} is only observed, not rolled back: {rollback.reason}")


async def _interference(execution: Execution) -> str | None:
    """Locating and the policy take time, in which another call may have used the app's state."""
    with contained("recovery"):
        stored = await execution.interference() if isinstance(execution, Shared) else None
        return stored or execution.obstacle()
    return "the app's state could not be read"
