"""One call of a watched app: execute, judge, and while it fails and may, roll back."""

from collections.abc import AsyncGenerator, Callable, Collection, Generator
from contextlib import aclosing
from typing import Any, NamedTuple

from riskwake.model.events import RunStarted
from riskwake.model.run import Barrier, Outcome, Rollback, Status
from riskwake.model.suspects import unguaranteed
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.judging import judge
from riskwake.monitor.live.labelling import label_by_replay, replay_obstacle
from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.live.results import ALARM, Result, adopt
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.settings import Settings
from riskwake.recover.calling import Awaiting, Blocking, Caller, complete, iterate
from riskwake.recover.recoverer import Failure
from riskwake.recover.replay import Sampler
from riskwake.recover.runtime import ends_attempt
from riskwake.util.faults import contained, warn_once


class _Verdict(NamedTuple):
    rollback: Rollback
    following: Execution | None = None
    redo: Collection[str] = ()
    agents: Collection[str] = ()


class Call:
    def __init__(
        self,
        live: LiveRun,
        sampler: Sampler | None,
        on_end: Callable[[LiveRun], None],
        *,
        reported: bool,
    ) -> None:
        """`reported`: the caller waits for a report, so its suspects cannot be left for later."""
        self._live = live
        self._sampler, self._on_end, self._reported = sampler, on_end, reported
        self._earlier = [step.id for step in live.attempt.steps]
        self._results: list[Result] = []
        self._alarm_verdict: _Verdict | None = None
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
        try:
            while True:
                result = Result(live.attempt.number, execution)
                self._results.append(result)
                try:
                    async with aclosing(execution.stream(Recorder(live.attempt, live))) as chunks:
                        async for chunk in chunks:
                            yield chunk
                except Exception as error:
                    result.error = error
                except BaseException as error:
                    # With `ended` unset, it is meant for a watched app that this one runs inside.
                    if live.attempt.ended is None or not ends_attempt(error):
                        raise
                await self._judge(result, caller)
                if not result.failed or not (following := await self._recover(result, caller)):
                    break
                for chunk in execution.withdrawal():
                    yield chunk
                execution = following
            standing, last_chunks, problem = await adopt(live, self._results)
            if self._reported and live.unlocated:
                with contained("locate"):
                    await caller.offload(live.locate)
        except BaseException:
            self._abandon()
            raise

        self._end("paused" if standing.execution.paused else "ended", standing.number)
        self._label_in_background(caller)
        last_error = self._results[-1].error
        self._results.clear()  # executions refer to this call, and hold copies of the app's state
        if problem is not None:
            raise problem(live.report()) from last_error
        for chunk in last_chunks:
            yield chunk
        if standing.error is not None:
            raise standing.error

    async def _judge(self, result: Result, caller: Caller) -> None:
        live, execution = self._live, result.execution
        if reason := (ALARM if self._alarm_verdict else live.attempt.ended):
            result.outcome = Outcome(
                success=False, source="alarm" if reason == ALARM else "ledger", reason=reason
            )
        elif (
            result.number and live.settings.check is None and not (result.error or execution.paused)
        ):
            result.outcome = Outcome(success=True, source="exception")  # the only test there is
        elif not execution.paused:
            check = live.settings.check
            result.outcome = await judge(check, live.input, execution.output, result.error, caller)
        if live.recoverer and result.whole and not any(r.whole for r in self._results[:-1]):
            live.recoverer.ledger.changes.clear()  # this result already tells of them
        live.end_attempt(result.outcome)

    def _must_end(self, quiet: bool) -> str | None:
        live, on_alarm = self._live, self._live.settings.on_alarm
        if live.alarmed and not self._alarm_heeded:
            if on_alarm == "stop":
                return ALARM
            if on_alarm == "rollback" and quiet and len(self._results) == 1:
                # Decided before stopping: a run that cannot be rolled back must go on.
                self._alarm_heeded = True
                live.amend(outcome=Outcome(success=False, source="alarm", reason=ALARM))
                verdict = complete(self._decide(self._results[0], Blocking()))
                if verdict.following:
                    self._alarm_verdict = verdict
                    return ALARM
                live.amend(outcome=None, suspects=None)
        # Without a whole result to fall back on, cutting this one short would leave none.
        if live.recoverer and any(result.whole for result in self._results[:-1]):
            return live.recoverer.over_budget(live.tokens_since(self._results[0].number))
        return None

    async def _recover(self, result: Result, caller: Caller) -> Execution | None:
        live, recoverer = self._live, self._live.recoverer
        if recoverer is None or result.stopped_by(live.settings):
            return None
        verdict = self._alarm_verdict or await self._decide(result, caller)
        self._alarm_verdict = None
        rollback, following = verdict.rollback, verdict.following
        if following and (failure := await recoverer.undo(verdict.redo, caller)):
            rollback, following = Rollback(decision="undo_failed", reason=failure), None
        self._note(rollback)
        live.end_attempt(result.outcome)
        if following is not None:
            live.roll_back(verdict.redo, rollback.correction, verdict.agents)
        return following

    async def _decide(self, result: Result, caller: Caller) -> _Verdict:
        live, attempt, recoverer = self._live, self._live.attempt, self._live.recoverer
        assert recoverer is not None
        paused = "the run paused for a person, and what came before stands"
        with contained("recovery"):
            await caller.offload(live.locate)
            failure = Failure(
                live.report(result.number),
                result.execution,
                obstacle=attempt.unsound,
                barriers=[Barrier(step_id=i, name="pause", reason=paused) for i in self._earlier],
                # Each further attempt goes at least as far back as the one before.
                floor=[s.id for s in attempt.steps[attempt.kept :]] if self._results[1:] else (),
                tokens=live.tokens_since(self._results[0].number),
            )
            plan = await recoverer.plan(failure, caller)
            if isinstance(plan, Rollback):
                return _Verdict(plan)
            with attempt.gate:
                rollback, redo = recoverer.enforce(failure, plan)
                if rollback.decision != "rolled_back":
                    return _Verdict(rollback)
                following = result.execution.fork(redo)
                attempt.withdraw()
            return _Verdict(rollback, following, redo, plan.agents)
        return _Verdict(Rollback(decision="blocked", reason="a fault in riskwake"))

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
                    "runs, declare it with Undo(fn), or raise on a wrong value before it is called"
                )
        if rollback.decision == "blocked" and not rollback.barriers:
            warn_once(f"{live.run.app} is only observed, not rolled back: {rollback.reason}")

    def _abandon(self) -> None:
        live = self._live
        if live.attempt.number:
            live.attempt.withdraw()
        live.end_attempt(live.run.attempts[-1].outcome)
        if live.recoverer and (changes := live.recoverer.ledger.changes):
            live.call_attention(f"the call was abandoned during recovery: {'; '.join(changes)}")
        self._end("abandoned", self._results[0].number)
        self._results.clear()

    def _end(self, status: Status, standing: int) -> None:
        live = self._live
        live.must_end = None
        live.release()
        if live.recoverer:
            live.recoverer.stop_the_clock()
        with contained("monitor"):
            live.settle(status, standing)
            self._on_end(live)

    def _label_in_background(self, caller: Caller) -> None:
        live, first = self._live, self._results[0]
        if self._sampler is None or not (first.failed and first.whole):
            return
        with contained("replay"):
            execution = first.execution
            if obstacle := replay_obstacle(live, execution, resumed=bool(self._earlier)):
                warn_once(f"a failed run of {live.run.app} cannot be replayed: {obstacle}")
            elif self._sampler.admit():
                caller.spawn(label_by_replay(live, execution, self._sampler, caller))
