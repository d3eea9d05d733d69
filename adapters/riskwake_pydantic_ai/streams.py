"""The events of a call that may be rolled back. Its consumer gets no kept event twice."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import CustomEvent, RunContext, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability

from riskwake.adapter import Recorder
from riskwake_pydantic_ai.transcript import Batch, Transcript


@dataclass(kw_only=True)
class Withdrawn(CustomEvent, name="riskwake.withdrawn"):
    kept_events: int
    """How many of the events so far still stand. These notices are not counted."""
    tool_call_ids: list[str]
    """Of the calls that the others told of."""


class Relay:
    """One execution's event handler, which is called for each model call and round of tools."""

    def __init__(self, transcript: Transcript, handler: Any, kept: Sequence[Batch] = ()) -> None:
        self._transcript, self._handler = transcript, handler
        self.batches, self._to_skip = list(kept), len(kept)
        self.handler_failed = False
        self._steps_seen = 0

    def start(self, recorder: Recorder, *, live: bool) -> Any:
        self._recorder, self._live = recorder, live
        return self._handle

    def news(self) -> list[Batch]:
        """What the consumer must be given, to hold this execution's events and no others."""
        transcript, notices = self._transcript, []
        if gone := transcript.rewind(self.batches):
            parts = [getattr(event, "part", None) for batch in gone for event in batch.chunks]
            ids = [part.tool_call_id for part in parts if isinstance(part, ToolCallPart)]
            kept = sum(len(batch.chunks) for batch in transcript.shown)
            notice = Withdrawn(kept_events=kept, tool_call_ids=list(dict.fromkeys(ids)))
            notices = [Batch(gone[-1].context, [notice])]
        return [*notices, *transcript.catch_up(self.batches)]

    async def _handle(self, context: RunContext[Any], events: AsyncIterable[Any]) -> None:
        if self._to_skip:
            self._to_skip -= 1
            return
        self.batches.append(batch := Batch(context))
        run_failed = False

        async def noted() -> AsyncIterator[Any]:
            nonlocal run_failed
            try:
                async for event in events:
                    batch.chunks.append(event)
                    yield event
            except Exception:
                run_failed = True
                raise

        stream = noted()
        if self._live:
            self._transcript.shown.append(batch)
            try:
                await self._handler(context, stream)
            except Exception:
                self.handler_failed = not run_failed
                raise
        async for _ in stream:
            pass
        steps = self._recorder.steps[self._steps_seen :]
        self._steps_seen += len(steps)
        batch.steps = frozenset(step.id for step in steps)


async def deliver(batch: Batch, handler: Any) -> None:
    async def events() -> AsyncIterator[Any]:
        for event in batch.chunks:
            yield event

    await handler(batch.context, events())


class Cancelling(AbstractCapability[Any]):
    """Cancels a call's later attempts. The app's token will not do: other runs may share it."""

    def __init__(self) -> None:
        self._latest: RunContext[Any] | None = None
        self._requested = False

    async def before_run(self, ctx: RunContext[Any]) -> None:
        self._latest = ctx
        if self._requested:
            ctx.cancel()

    def cancel(self) -> None:
        self._requested = True
        if self._latest is not None:
            self._latest.cancel()


class StandingEvents:
    """Stands for the handle of `run_stream_events`, which knows only the first attempt."""

    def __init__(self, events: Any, cancelling: Cancelling) -> None:
        self._events, self._cancelling = events, cancelling

    def __aiter__(self) -> "StandingEvents":
        return self

    async def __anext__(self) -> Any:
        return await anext(self._events)

    def __getattr__(self, name: str) -> Any:
        result = self._events.result if name in ("all_messages", "new_messages", "usage") else None
        return getattr(result or self._events, name)

    def cancel(self) -> None:
        self._events.cancel()
        self._cancelling.cancel()
