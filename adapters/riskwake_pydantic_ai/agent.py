"""The watched agent: each of its calls is a run, or part of the run that it is made in."""

import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from types import FrameType
from typing import Any, cast

from pydantic_ai import Agent
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.result import StreamedRunResult

from riskwake.adapter import Journal, Watcher
from riskwake.recover.calling import Awaiting, Caller
from riskwake.replay.late import LateRepair
from riskwake_pydantic_ai.execution import IterExecution, LeftEarly, RunExecution
from riskwake_pydantic_ai.hooks import Hooks
from riskwake_pydantic_ai.invocation import Invocation, name_of
from riskwake_pydantic_ai.late import CallRecord
from riskwake_pydantic_ai.streams import Cancelling, StandingEvents


class WatchedAgent(WrapperAgent[Any, Any]):
    """Pydantic AI builds every other way to run an agent on `run` or on `iter`."""

    def __init__(self, wrapped: Any, watcher: Watcher) -> None:
        super().__init__(wrapped)
        self.watcher = watcher

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that it passes for an `Agent`, whose decorators `__getattr__` lends it."""
        return type(self.wrapped)

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped":
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("wrapped", "watcher"):
            super().__setattr__(name, value)
        else:
            setattr(self.wrapped, name, value)

    def to_web(self, **options: Any) -> Any:
        """The wrapped agent's own would serve it unwatched."""
        return Agent.to_web(cast(Any, self), **options)

    async def run(self, user_prompt: Any = None, **options: Any) -> Any:
        options = self._named(options, sys._getframe().f_back)
        if outer := Journal.joined_by(self.watcher.settings):
            with outer.turn(name_of(self), user_prompt) as turn:
                if not turn.answered:
                    turn.result = await self.wrapped.run(user_prompt, **Hooks(turn).added(options))
            return turn.result
        invocation = await Invocation.open(self.watcher, self.wrapped, user_prompt, options)
        if invocation is None:
            return await self.wrapped.run(user_prompt, **options)
        return await RunExecution(invocation).result()

    @asynccontextmanager
    async def iter(self, user_prompt: Any = None, **options: Any) -> AsyncIterator[Any]:
        options = self._named(options, _past_contextlib(sys._getframe()))
        if outer := Journal.joined_by(self.watcher.settings):
            with outer.enter("turn") as turn:
                turn.agent = name_of(self)
                async with self.wrapped.iter(user_prompt, **Hooks(turn).added(options)) as run:
                    yield run
            return
        invocation = await Invocation.open(self.watcher, self.wrapped, user_prompt, options)
        if invocation is None:
            async with self.wrapped.iter(user_prompt, **options) as run:
                yield run
            return
        execution = IterExecution(invocation)
        async with aclosing(invocation.call.astream(execution)) as runs:
            with suppress(LeftEarly):
                async for run in runs:
                    try:
                        yield run
                    except BaseException as error:
                        execution.thrown = error

    @asynccontextmanager
    async def run_stream(self, user_prompt: Any = None, **options: Any) -> AsyncIterator[Any]:
        options = self._named(options, _past_contextlib(sys._getframe()))
        if not self.watcher.settings.holds:
            async with super().run_stream(user_prompt, **options) as stream:
                yield stream
            return
        result = await self.run(user_prompt, **options)
        messages = result.all_messages()
        old = len(messages) - len(result.new_messages())
        yield StreamedRunResult(messages, old, run_result=result)

    @asynccontextmanager
    async def run_stream_events(
        self, user_prompt: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        options = self._named(options, _past_contextlib(sys._getframe()))
        cancelling = Cancelling() if self.watcher.settings.recover else None
        if cancelling is not None:
            options["capabilities"] = [*(options.get("capabilities") or ()), cancelling]
        async with super().run_stream_events(user_prompt, **options) as events:
            yield events if cancelling is None else StandingEvents(events, cancelling)

    def _named(self, options: dict[str, Any], caller: FrameType | None) -> dict[str, Any]:
        """An agent without a name takes its variable's, which Pydantic AI would seek among ours."""
        if options.get("infer_name", True) and self.name is None and caller is not None:
            variables = [*caller.f_locals.items(), *caller.f_globals.items()]
            self.name = next((name for name, value in variables if value is self), None)
        return options | {"infer_name": False}


async def repair(
    agent: WatchedAgent, late: LateRepair, given: dict[str, Any], caller: Caller
) -> Any:
    record: CallRecord = late.record
    options = record.options_with(given, late)

    class Repairing(WrapperAgent[Any, Any]):
        """Its `run_sync` uses the event loop that the agent's clients are bound to."""

        async def run(self, *ignored: Any, **also_ignored: Any) -> Any:
            call = await late.begin(record.input, Awaiting())
            invocation = Invocation(
                call, agent.wrapped, record.prompt, options, record.conversation_id
            )
            invocation.task_steps, invocation.barriers = record.task_steps, list(record.barriers)
            return await RunExecution(invocation, record.root).result()

    if isinstance(caller, Awaiting):
        return await Repairing(agent).run()
    return Repairing(agent).run_sync(infer_name=False)


def _past_contextlib(frame: FrameType) -> FrameType | None:
    return frame.f_back and frame.f_back.f_back
