"""One call of a watched app: execute, judge, and while it fails and may, roll back."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from riskwake.model.events import RunStarted
from riskwake.model.run import Outcome, Status
from riskwake.monitor.flushing import flush_for_pool, in_pool_worker
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.judging import judge
from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.live.results import ALARM, Result, adopt, fall_back
from riskwake.monitor.live.rollbacks import Decision, Rollbacks
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.live.spending import counted
from riskwake.monitor.naming import with_names
from riskwake.monitor.settings import Settings
from riskwake.recover.calling import Awaiting, Blocking, Caller, complete, iterate
from riskwake.recover.runtime import ends_attempt
from riskwake.util.faults import contained

FollowUp = Callable[[Sequence[Result], Result, Caller], None]
"""Takes a call's results, and the one that the caller got."""


class Call:
    def __init__(
        self,
        live: LiveRun,
        rollbacks: Rollbacks | None,
        on_end: Callable[[LiveRun], None],
        follow_up: FollowUp | None = None,
        *,
        reported: bool,
    ) -> None:
        """`reported`: the caller waits for a report, so its suspects cannot be left for later."""
        self._live, self._rollbacks = live, rollbacks
        self._on_end, self._follow_up, self._reported = on_end, follow_up, reported
        self._results: list[Result] = []
        self._alarm_decision: Decision | None = None
        self._alarm_heeded = live.alarmed

    @property
    def run_id(self) -> str:
        return self._live.run.id

    @property
    def input(self) -> Any:
        """What the check is given. After a pause it should be what the run began with."""
        return self._live.input

    @input.setter
    def input(self, input: Any) -> None:
        self._live.input = input

    def mark_pause(self, mark: str) -> None:
        """Names the state that the app stopped in, so that only a call from there resumes it."""
        self._live.run = self._live.run.replace(pause_mark=mark)

    def known_as(self, external_id: object, metadata: Mapping[str, Any] | None = None) -> None:
        """As for `Watcher.open`, where the framework gives these only once its run has begun."""
        self._live.run = with_names(self._live.run, metadata, [external_id])

    def host(self, guest: Settings) -> None:
        """A watched app runs inside this one. Its declarations and its privacy hold too."""
        self._live.host(guest)

    def stream(self, execution: Execution) -> Generator[Any, None, None]:
        """Drives a sync app."""
        return iterate(self._drive(execution, Blocking()))

    def astream(self, execution: Execution) -> AsyncGenerator[Any, None]:
        """Drives an async app."""
        return self._drive(execution, Awaiting())

    async def _drive(self, execution: Execution, caller: Caller) -> AsyncGenerator[Any, None]:
        live = self._live
        live.must_end = self._must_end
        live.publish(RunStarted(live.run))
        adopting = False
        try:
            while True:
                result = await self._begin(execution, caller)
                if result.outcome is None:
                    async with aclosing(self._execute(result)) as chunks:
                        async for chunk in chunks:
                            yield chunk
                    await live.attempt.catch_up(caller, reported=self._reported)
                    await self._judge(result, caller)
                decision = await self._recover(result, caller) if result.failed else None
                if decision is None or decision.following is None or decision.base is None:
                    break
                for withdrawn in dict.fromkeys((result, decision.base)):
                    for chunk in withdrawn.execution.withdrawal():
                        yield chunk
                execution = decision.following
            adopting = True
            standing, last_chunks, problem = await adopt(live, self._results)
            if self._reported and live.unlocated:
                with contained("locate"):
                    await caller.offload(live.locate)
        except BaseException:
            await self._abandon(caller, adopting=adopting)
            raise

        raised = problem.func if problem else type(standing.error) if standing.error else None
        live.run = live.run.replace(raised=raised.__name__ if raised else None)
        self._end("paused" if standing.execution.paused else "ended", standing.number)
        if in_pool_worker():
            await caller.offload(flush_for_pool)
        if problem is None:
            self._follow(standing, caller)
        last_error = self._results[-1].error
        self._results.clear()  # executions refer to this call, and hold copies of the app's state
        if problem is not None:
            raise problem(live.report()) from last_error
        for chunk in last_chunks:
            yield chunk
        if standing.error is not None:
            raise standing.error

    async def _begin(self, execution: Execution, caller: Caller) -> Result:
        """A result that has an outcome already is not executed."""
        self._results.append(Result(self._live.attempt.number, execution))
        return self._results[-1]

    async def _execute(self, result: Result) -> AsyncGenerator[Any, None]:
        attempt = self._live.attempt
        try:
            async with aclosing(result.execution.stream(Recorder(attempt, self._live))) as chunks:
                async for chunk in chunks:
                    yield chunk
        except Exception as error:
            result.error = error
        except BaseException as error:
            # With `ended` unset, it is meant for a watched app that this one runs inside.
            if attempt.ended is None or not ends_attempt(error):
                raise

    async def _judge(self, result: Result, caller: Caller) -> None:
        live, execution = self._live, result.execution
        if reason := (ALARM if self._alarm_decision else live.attempt.ended):
            result.outcome = Outcome(
                success=False, source="alarm" if reason == ALARM else "ledger", reason=reason
            )
        elif (
            result.number and live.settings.check is None and not (result.error or execution.paused)
        ):
            result.outcome = self._without_a_check()
            result.unjudged = result.outcome is None
        elif not execution.paused:
            check = live.settings.check
            with counted() as spent:
                result.outcome = await judge(
                    check, live.input, execution.output, result.error, caller, live
                )
            if live.run.attempts[-1].review is None:  # which has counted its own
                live.attempt.tokens += spent.tokens
        if live.recoverer and result.whole and not any(r.whole for r in self._results[:-1]):
            live.recoverer.ledger.accept_changes()
        live.end_attempt(result.outcome)

    def _without_a_check(self) -> Outcome | None:
        """Of a re-run that raised nothing. That mends an error, but may not meet a complaint."""
        return None if self._live.late else Outcome(success=True, source="exception")

    def _must_end(self, quiet: bool) -> str | None:
        live, on_alarm = self._live, self._live.settings.on_alarm
        risk = live.prepared.model.profile.risk
        if live.alarmed and risk.serves(on_alarm) and not self._alarm_heeded:
            if on_alarm == "stop":
                return ALARM
            if self._rollbacks and on_alarm == "rollback" and quiet and len(self._results) == 1:
                # Decided before stopping: a run that cannot be rolled back must go on.
                self._alarm_heeded = True
                live.amend(outcome=Outcome(success=False, source="alarm", reason=ALARM))
                decision = complete(self._rollbacks.decide(self._results, Blocking()))
                if decision.following:
                    self._alarm_decision = decision
                    return ALARM
                live.amend(outcome=None, suspects=None)
        # Without a whole result to fall back on, cutting this one short would leave none.
        if live.recoverer and any(result.whole for result in self._results[:-1]):
            return live.recoverer.over_budget(live.tokens_since(self._results[0].number))
        return None

    async def _recover(self, result: Result, caller: Caller) -> Decision | None:
        if self._rollbacks is None or result.stopped_by(self._live.settings):
            return None
        decision = self._alarm_decision or await self._rollbacks.decide(self._results, caller)
        self._alarm_decision = None
        return await self._rollbacks.carry_out(decision, result, caller)

    async def _abandon(self, caller: Caller, *, adopting: bool) -> None:
        live = self._live
        if len(self._results) > 1:
            live.attempt.withdraw()
        live.end_attempt(live.run.attempts[-1].outcome)
        try:
            if live.recoverer:
                await fall_back(live, self._results, restore=not adopting)
        finally:
            self._end_abandoned(caller, adopting=adopting)
            self._results.clear()

    def _end_abandoned(self, caller: Caller, *, adopting: bool) -> None:
        self._end("abandoned", self._results[0].number)

    def _follow(self, standing: Result, caller: Caller) -> None:
        if self._follow_up:
            with contained("recovery"):
                self._follow_up(self._results, standing, caller)

    def _end(self, status: Status, standing: int) -> None:
        live = self._live
        live.must_end = self._rollbacks = None  # each refers back to this call
        live.release()
        if live.recoverer:
            live.recoverer.stop_the_clock()
        with contained("monitor"):
            live.settle(status, standing)
            self._on_end(live)
