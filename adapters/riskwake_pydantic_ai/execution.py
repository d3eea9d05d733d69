"""One execution of an agent. A re-run repeats the call, and the journal answers what it keeps."""

from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing
from typing import Any, Self

from pydantic_ai import AgentRunResult, DeferredToolRequests
from pydantic_ai.exceptions import RunCancelled

from riskwake.adapter import Barrier, Journal, JournalExecution
from riskwake.replay.frames import Frame
from riskwake_pydantic_ai.hooks import Hooks
from riskwake_pydantic_ai.invocation import Invocation, name_of
from riskwake_pydantic_ai.late import CallRecord
from riskwake_pydantic_ai.messages import words_of
from riskwake_pydantic_ai.streams import Relay, deliver
from riskwake_pydantic_ai.transcript import kept_batches

DRIVEN_BY_THE_CALLER = (
    "the caller of `iter` or `run_stream` already holds this attempt. Use `run` or "
    '`run_stream_events`, or `run_stream` with stream="hold"'
)


class LeftEarly(BaseException):
    """The caller left `iter` before there was a result, so there is nothing to check."""


class _Execution(JournalExecution):
    def __init__(self, invocation: Invocation) -> None:
        super().__init__()
        self._of = invocation

    def barriers(self) -> Sequence[Barrier]:
        return self._of.barriers

    def _begin(self, journal: Journal) -> None:
        of, recorder = self._of, journal.recorder
        journal.agent = name_of(of.agent)
        with recorder.observing():
            if not of.task_steps:
                of.task_steps += [step.id for step in recorder.steps[-1:]]  # from before a pause
                if of.prompt is not None:
                    task = recorder.draft("user", words_of(of.prompt), kind="user")
                    of.task_steps.append(recorder.record(task).id)
        journal.begin_from(of.task_steps)

    def _finish(self, result: AgentRunResult[Any]) -> None:
        self.output, asked = result, result.output
        if isinstance(asked, DeferredToolRequests):
            self.paused = True
            for call in (*asked.approvals, *asked.calls)[:1]:
                self._of.call.mark_pause(call.tool_call_id)


class RunExecution(_Execution):
    replayable = True  # an agent keeps no state between calls

    def __init__(self, invocation: Invocation, recorded: Frame | None = None) -> None:
        super().__init__(invocation)
        self._root = recorded or self._root
        self._relay = Relay(invocation.transcript, invocation.handler)
        self._is_rerun = self._background = self._cancelled = False

    async def run(self, journal: Journal) -> AsyncGenerator[Any, None]:
        of, recorder, background = self._of, journal.recorder, self._background
        self._begin(journal)
        options = of.for_rerun(background=background) if self._is_rerun else of.options
        if of.handler and recorder.recovers:
            live = not (background or recorder.settings.holds)
            options = options | {"event_stream_handler": self._relay.start(recorder, live=live)}
            for batch in self._relay.news() if live else ():
                yield batch
        hooks = Hooks(journal, of, background=background)
        try:
            with journal.speaking():
                self._finish(await of.agent.run(of.prompt, **hooks.added(options)))
        except RunCancelled:
            self._cancelled = True
            raise

    async def result(self) -> Any:
        """Drives the call, from this execution on."""
        result, of = None, self._of
        async with aclosing(of.call.astream(self)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, AgentRunResult):
                    result = chunk
                else:
                    await deliver(chunk, of.handler)
        return result

    def record(self) -> Any:
        return CallRecord.of(self._of, self._root)

    def obstacle(self) -> str | None:
        if self._relay.handler_failed:
            return "the caller's own event handler raised"
        return "the run was cancelled" if self._cancelled else None

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        forked = super().fork(redo, background=background)
        forked._is_rerun, forked._background = True, background
        kept = kept_batches(self._relay.batches, redo)
        forked._relay = Relay(self._of.transcript, self._of.handler, kept)
        return forked

    async def adopt(self) -> Iterable[Any]:
        return [*self._relay.news(), *filter(None, [self.output])]


class IterExecution(_Execution):
    """Its one chunk is the `AgentRun`, which the caller drives before asking for the next."""

    thrown: BaseException | None = None

    async def run(self, journal: Journal) -> AsyncGenerator[Any, None]:
        of = self._of
        self._begin(journal)
        async with of.agent.iter(of.prompt, **Hooks(journal, of).added(of.options)) as run:
            yield run
            if self.thrown is not None:
                raise self.thrown
        if run.result is None:
            raise LeftEarly
        self._finish(run.result)

    def obstacle(self) -> str | None:
        return DRIVEN_BY_THE_CALLER
