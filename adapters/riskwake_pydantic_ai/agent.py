"""The watched agent: each of its calls is a run, or part of the run that it is made in."""

import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from types import FrameType
from typing import Any

from pydantic_ai import AgentRunResult, CancellationToken
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.result import StreamedRunResult

from riskwake.adapter import Watcher
from riskwake.replay.journal import Journal
from riskwake_pydantic_ai.execution import IterExecution, LeftEarly, RunExecution
from riskwake_pydantic_ai.hooks import Hooks
from riskwake_pydantic_ai.invocation import Invocation, name_of
from riskwake_pydantic_ai.streams import StandingEvents, deliver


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

    async def run(self, user_prompt: Any = None, **options: Any) -> AgentRunResult[Any]:
        options = self._named(options, sys._getframe().f_back)
        if outer := Journal.joined_by(self.watcher.settings):
            with outer.turn(name_of(self), user_prompt) as turn:
                if not turn.answered:
                    turn.result = await self.wrapped.run(user_prompt, **Hooks(turn).added(options))
            result: AgentRunResult[Any] = turn.result
            return result
        invocation = await Invocation.open(self.watcher, self.wrapped, user_prompt, options)
        if invocation is None:
            return await self.wrapped.run(user_prompt, **options)
        async with aclosing(invocation.call.astream(RunExecution(invocation))) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, AgentRunResult):
                    result = chunk
                else:
                    await deliver(chunk, invocation.handler)
        return result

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
        token = None
        if self.watcher.settings.recover and not options.get("cancellation_token"):
            token = options["cancellation_token"] = CancellationToken()
        async with super().run_stream_events(user_prompt, **options) as events:
            yield StandingEvents(events, token) if self.watcher.settings.recover else events

    def _named(self, options: dict[str, Any], caller: FrameType | None) -> dict[str, Any]:
        """An agent without a name takes its variable's, which Pydantic AI would seek among ours."""
        if options.get("infer_name", True) and self.name is None and caller is not None:
            variables = [*caller.f_locals.items(), *caller.f_globals.items()]
            self.name = next((name for name, value in variables if value is self), None)
        return options | {"infer_name": False}


def _past_contextlib(frame: FrameType) -> FrameType | None:
    return frame.f_back and frame.f_back.f_back
