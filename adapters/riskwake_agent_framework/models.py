"""The middleware on model calls: a step for each reply, and the correction in the prompt alone."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    Message,
    ResponseStream,
)

from riskwake.adapter import Journal, Sampling
from riskwake_agent_framework.messages import contents_of
from riskwake_agent_framework.request import Request

CallNext = Callable[[], Awaitable[None]]

_MAX_STEPS_SEARCHED = 256


class ModelCalls(ChatMiddleware):
    """One for each run of an agent."""

    def __init__(self, turn: Journal, agent: str) -> None:
        self.turn, self.agent = turn, agent

    async def process(self, context: ChatContext, call_next: CallNext) -> None:
        call = _ModelCall(self, context, call_next)
        if context.stream:
            context.result = ResponseStream(call.stream(), finalizer=lambda _: call.reply)
        else:
            context.result = await call.answer()


class _ModelCall:
    reply: ChatResponse[Any]

    def __init__(self, of: ModelCalls, context: ChatContext, call_next: CallNext) -> None:
        self._of, self._context, self._call_next = of, context, call_next
        self._asked = context.messages, context.options

    async def answer(self) -> Any:
        with self._of.turn.model(self._of.agent) as here:
            if here.answered:
                return _free(here.result)
            request, sampling = self._prepare(here)
            if request is None or sampling is None:
                return await self._send(*self._asked)
            for sample in sampling:
                with sample:
                    sample.reply = await self._send(sample.prompt, request.options_for(sample))
            here.result = sampling.reply
            return here.result

    async def stream(self) -> AsyncGenerator[ChatResponseUpdate, None]:
        with self._of.turn.model(self._of.agent) as here:
            if here.answered:
                self.reply = _free(here.result)
                for update in self.reply.to_updates():
                    yield update
                return
            request, sampling = self._prepare(here)
            if request is None or sampling is None:
                async with await self._send(*self._asked) as updates:
                    async for update in updates:
                        yield update
                    self.reply = await updates.get_final_response()
                return
            for sample in sampling:
                with sample:
                    updates = await self._send(sample.prompt, request.options_for(sample))
                    try:
                        async with updates:
                            async for update in updates:
                                request.passing(update, sample.removals)
                                sample.seen = True
                                yield update
                            sample.reply = await updates.get_final_response()
                    finally:
                        if sample.seen and sample.reply is None:
                            sample.reply = ChatResponse.from_updates(updates.updates)
            self.reply = here.result = sampling.reply

    def _prepare(
        self, here: Journal
    ) -> tuple[Request, Sampling[Message, ChatResponse[Any]]] | tuple[None, None]:
        """Nothing after a fault of riskwake's: the call is then made plain."""
        with here.recorder.observing(), self._asking(*self._asked):
            request = Request(here, self._context)
            _record_turned_away(here, request.prompt[-1:])
            return request, Sampling(
                here.recorder,
                here.agent,
                request,
                edges=here.edges(),
                senders=_senders(here),
                # In a tool or an executor, the prompt is the app's own words and no earlier step.
                input=None if self._of.turn.frame.resumable else next(_newest(request), None),
                is_news=lambda error: True,
                on_step=lambda step, reply: here.adopt(step),
            )
        return None, None

    async def _send(self, messages: Any, options: Any) -> Any:
        with self._asking(messages, options):
            await self._call_next()
            return self._context.result

    @contextmanager
    def _asking(self, messages: Any, options: Any) -> Iterator[None]:
        """Other middleware saves what it finds in the context afterwards."""
        context = self._context
        before = context.messages, context.options, context.result
        context.messages, context.options = messages, options
        try:
            yield
        finally:
            context.messages, context.options, context.result = before


def _record_turned_away(here: Journal, newest: Sequence[Message]) -> None:
    """The calls that reached no middleware, since there is no such tool."""
    for result in contents_of(newest, "function_result"):
        latest = here.recorder.steps[-_MAX_STEPS_SEARCHED:] if result.exception else ()
        calls = [call for step in latest for call in step.tool_calls if call.id == result.call_id]
        if calls and all(s.answers is None or s.answers.id != result.call_id for s in latest):
            fields = {"answers": calls[0], "error": "ToolError", "edges": here.edges("call")}
            here.record(calls[0].name, result.result, kind="tool", **fields)


def _free(reply: ChatResponse[Any]) -> ChatResponse[Any]:
    reply.usage_details = None
    return reply


def _newest(request: Request) -> Iterator[str]:
    return map(request.text, request.prompt[-1:])


def _senders(here: Journal) -> dict[str, str]:
    if "confidence" not in here.recorder.settings.signals:
        return {}
    parents = (step for step in here.recorder.steps if step.id in here.tails)
    return {s.id: s.agent for s in parents if s.kind == "agent" and s.agent != here.agent}
