"""The hooks on a chat model's native stream, which bypasses the method that `on_model` hooks."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatResult

from riskwake.replay.sampling import Sample
from riskwake_langgraph import internals
from riskwake_langgraph.request import Request
from riskwake_langgraph.turn import current_turn


class _Tap:
    """Notes a stream as it passes."""

    def __init__(self, request: Request) -> None:
        self.request, self.sampling = request, request.sampling()

    @contextmanager
    def reading(self, sample: Sample[BaseMessage, ChatResult]) -> Iterator[Callable[[Any], Any]]:
        """Gives what each chunk must go through on its way to the app."""
        chunks: list[AIMessageChunk] = []

        def passed_on(chunk: AIMessageChunk) -> Any:
            chunks.append(chunk)
            sample.seen = True
            return self.request.cleaned_message(chunk, sample.removals)

        with sample:
            try:
                yield passed_on
            finally:
                if chunks:
                    with self.request.turn.recorder.observing():
                        whole = ChatGeneration(message=add_ai_message_chunks(*chunks))
                        sample.reply = ChatResult(generations=[whole])


def _tap(
    model: BaseChatModel, input: Any, kwargs: dict[str, Any], *, is_async: bool
) -> _Tap | None:
    if (turn := current_turn()) is not None:
        with turn.recorder.observing():
            if internals.streams_natively(model, is_async=is_async, **kwargs):
                prompt = internals.prompt_of(model, input)
                request = Request(turn, model, prompt, kwargs, streams=True)
                if turn.sampling is None:
                    return _Tap(request)
                request.made_within(turn.sampling)
    return None


def install() -> None:
    own_stream: Any = BaseChatModel.stream
    own_astream: Any = BaseChatModel.astream

    @functools.wraps(own_stream)
    def stream(
        model: BaseChatModel, /, input: Any, config: Any = None, **kwargs: Any
    ) -> Iterator[Any]:
        if (tap := _tap(model, input, kwargs, is_async=False)) is None:
            yield from own_stream(model, input, config, **kwargs)
            return
        for sample in tap.sampling:
            prompt, sent = tap.request.arguments(sample)
            chunks = own_stream(model, prompt, config, **sent)
            with tap.reading(sample) as passed_on, closing(chunks):
                while True:
                    with tap.request.turn.running(sampling=tap.sampling):
                        chunk = next(chunks, None)
                    if chunk is None:
                        break
                    yield passed_on(chunk)

    @functools.wraps(own_astream)
    async def astream(
        model: BaseChatModel, /, input: Any, config: Any = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if (tap := _tap(model, input, kwargs, is_async=True)) is None:
            async with aclosing(own_astream(model, input, config, **kwargs)) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        for sample in tap.sampling:
            prompt, sent = tap.request.arguments(sample)
            chunks = own_astream(model, prompt, config, **sent)
            with tap.reading(sample) as passed_on:
                async with aclosing(chunks):
                    while True:
                        with tap.request.turn.running(sampling=tap.sampling):
                            chunk = await anext(chunks, None)
                        if chunk is None:
                            break
                        yield passed_on(chunk)

    BaseChatModel.stream = stream  # type: ignore[method-assign,assignment]
    BaseChatModel.astream = astream  # type: ignore[method-assign,assignment]
