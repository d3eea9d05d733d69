"""The model as a watched agent calls it: answered from the journal, or sampled and recorded."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import ModelMessagesTypeAdapter, ModelResponse, RequestUsage, RunUsage
from pydantic_ai.models import CompletedStreamedResponse, Model, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from riskwake.adapter import Journal, Sampling
from riskwake.replay.copies import Copy
from riskwake.replay.scope import spending
from riskwake_pydantic_ai.request import Request


class ModelStep:
    """One step of an agent. A fallback or a continuation makes it several requests."""

    def __init__(self, journal: Journal, usage: RunUsage, *, own_words: bool) -> None:
        """`own_words`: the app's code wrote the prompt, which is thus no step of the run."""
        self.journal, self._usage, self._own_words = journal, usage, own_words
        self._replies: list[Any] = journal.result if journal.answered else []
        journal.result = self._replies
        self.streamed: tuple[Request, Any] | None = None

    def replayed(self) -> ModelResponse | None:
        if not (self.journal.answered and self._replies):
            return None
        self._usage.requests -= 1  # it is about to be counted, and was paid for once
        reply = self._replies.pop(0)
        if isinstance(reply, dict):
            (reply,) = ModelMessagesTypeAdapter.validate_python([reply])
        assert isinstance(reply, ModelResponse)
        return replace(reply, usage=RequestUsage())

    def sampling(self, request: Request) -> Sampling[Any, ModelResponse]:
        here, senders = self.journal, {}
        if "confidence" in here.recorder.settings.signals:
            steps = (s for s in here.recorder.steps if s.id in here.tails and s.kind == "agent")
            senders = {step.id: step.agent for step in steps if step.agent != here.agent}
        asked = self._own_words and request.last_role == "user"
        return Sampling(
            here.recorder,
            here.agent,
            request,
            edges=here.edges(),
            senders=senders,
            input=request.text(request.prompt[-1]) if asked else None,
            is_news=lambda error: True,
            on_step=lambda step, reply: here.adopt(step),
        )

    def keep(self, reply: ModelResponse) -> ModelResponse:
        with self.journal.recorder.observing():
            if spent := spending.get():
                spent.add(reply, reply.usage.total_tokens)
            recovery = self.journal.recorder.settings.recover
            if recovery and recovery.late:  # for another process
                self._replies += ModelMessagesTypeAdapter.dump_python([reply], mode="json")
            elif recovery:
                self._replies.append(Copy(reply).restore())  # the app's hooks may change theirs
        return reply

    def cleaned(self, response: ModelResponse) -> ModelResponse:
        """Pydantic AI assembles a streamed reply by itself, so it is cleaned after the request."""
        if self.streamed and any(self.streamed[1]):
            with self.journal.recorder.observing():
                return self.streamed[0].cleaned(response, self.streamed[1])
        return response

    def ended_with(self, response: ModelResponse) -> None:
        if not (self._replies or self.journal.answered):  # a hook made it, after an error
            self.keep(response)


class RecordedModel(WrapperModel):
    def __init__(self, wrapped: Model, step: ModelStep) -> None:
        super().__init__(wrapped)
        self._step = step

    async def request(
        self, messages: Any, model_settings: Any, model_request_parameters: Any
    ) -> ModelResponse:
        given = messages, model_settings, model_request_parameters
        if reply := self._step.replayed():
            return reply
        if (begun := self._begin(*given, streamed=False)) is None:
            return await self.wrapped.request(*given)
        request, sampling = begun
        for sample in sampling:
            with sample:
                sample.reply = await self.wrapped.request(*request.arguments(sample))
        return self._step.keep(sampling.reply)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: Any,
        model_settings: Any,
        model_request_parameters: Any,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        given = messages, model_settings, model_request_parameters
        if reply := self._step.replayed():
            yield CompletedStreamedResponse(
                reply, model_request_parameters=model_request_parameters, replay_events=True
            )
            return
        if (begun := self._begin(*given, streamed=True)) is None:
            async with self.wrapped.request_stream(*given, run_context) as stream:
                yield stream
            return
        request, sampling = begun
        for sample in sampling:
            self._step.streamed = request, sample.removals
            with sample:
                arguments = request.arguments(sample)
                async with self.wrapped.request_stream(*arguments, run_context) as stream:
                    sample.seen = True
                    try:
                        yield stream
                    finally:
                        sample.reply = stream.get()
        self._step.keep(sampling.reply)

    def _begin(
        self, *given: Any, streamed: bool
    ) -> tuple[Request, Sampling[Any, ModelResponse]] | None:
        with self._step.journal.recorder.observing():
            request = Request(self._step.journal, self.wrapped, *given, streamed=streamed)
            return request, self._step.sampling(request)
        return None
