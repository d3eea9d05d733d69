"""The hooks on chat models: a step for each reply, and the correction in the prompt alone."""

import functools
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatResult

from riskwake.adapter import ModelCall
from riskwake_langgraph import internals
from riskwake_langgraph.intercept import Interception, Result
from riskwake_langgraph.messages import reply_fields, signals_of, with_notes, with_text
from riskwake_langgraph.turn import Turn, current_turn

_SHAPES_THE_REPLY = ("format", "schema", "mime_type", "json", "grammar", "output_config", "text")
_refuse_logprobs: set[str | None] = set()


def model_name(model: BaseChatModel) -> str:
    fields = vars(model)  # pydantic makes a failing getattr slow
    name = fields.get("model_name") or fields.get("model") or fields.get("model_id")
    return name if isinstance(name, str) else type(model).__name__


def can_give_logprobs(model: BaseChatModel) -> bool:
    return "logprobs" in type(model).model_fields and model_name(model) not in _refuse_logprobs


class _Request:
    """One call of a chat model by a watched task."""

    def __init__(
        self,
        turn: Turn,
        model: BaseChatModel,
        prompt: Sequence[BaseMessage],
        kwargs: dict[str, Any],
        *,
        seen_live: bool,
    ) -> None:
        self._turn = turn
        provenance, signals = turn.trail.provenance, turn.recorder.settings.signals
        edges = turn.edges(provenance.edges(turn.agent, prompt), for_model=True)
        self.call: ModelCall[Any] = ModelCall(
            turn.recorder,
            turn.agent,
            edges=edges,
            senders={
                edge.parent: sender.agent
                for edge in edges
                if (sender := provenance[edge.parent]).kind == "agent"
                and sender.agent != turn.agent
            },
            input=str(prompt[-1].text) if prompt and not provenance.source(prompt[-1]) else None,
            model=model_name(model),
            may_elicit="confidence" in signals and not seen_live and _is_free_text(model, kwargs),
            may_resample=not seen_live,
        )
        self.prompt = with_notes(prompt, self.call.correction, self.call.request)
        self.adds_logprobs = (
            "logprobs" in signals
            and can_give_logprobs(model)
            and not (kwargs.get("logprobs") or getattr(model, "logprobs", None))
        )
        self._model, self._kwargs = model, kwargs

    @property
    def kwargs(self) -> dict[str, Any]:
        return {**self._kwargs, "logprobs": True} if self.adds_logprobs else self._kwargs

    def was_refused(self, error: BaseException) -> bool:
        """Whether the provider rejected our flag; if so it is not sent again."""
        if refused := self.adds_logprobs and "logprob" in str(error).lower():
            _refuse_logprobs.add(model_name(self._model))
            self.adds_logprobs = False
        return refused

    def without_our_logprobs(self, message: Any) -> Any:
        """They would make each checkpoint some forty times larger."""
        if self.adds_logprobs and message.response_metadata.get("logprobs"):
            metadata = {**message.response_metadata, "logprobs": None}
            return message.model_copy(update={"response_metadata": metadata})
        return message

    def offer(self, reply: Any, message: BaseMessage) -> str:
        return self.call.offer(
            reply, str(message.text), signals_of(message), **reply_fields(message)
        )

    def failed(self, error: BaseException) -> None:
        with self._turn.recorder.observing():
            if isinstance(error, Exception) and self._turn.trail.is_news(error):
                self._turn.adopt(self.call.fail(error))

    def streamed(self, chunks: list[AIMessageChunk]) -> None:
        with self._turn.recorder.observing():
            if chunks:
                message = add_ai_message_chunks(*chunks)
                self.offer(None, message)
                self._turn.adopt(self.call.choose()[0], message)


def _is_free_text(model: BaseChatModel, kwargs: dict[str, Any]) -> bool:
    call = {key: value for key, value in kwargs.items() if key != "run_manager"}
    parameters = {**internals.call_parameters(model, **call), **call}
    if parameters.get("tool_choice") not in (None, "auto"):
        return False
    return not any(value and key.endswith(_SHAPES_THE_REPLY) for key, value in parameters.items())


def on_model(
    model: BaseChatModel, /, messages: Any, *args: Any, **kwargs: Any
) -> Interception | None:
    if (turn := current_turn()) is None or turn.in_model:
        return None
    with turn.recorder.observing():
        settings = turn.recorder.settings
        matters = bool(settings.candidates or "confidence" in settings.signals)
        seen_live = matters and internals.will_stream(model, **kwargs)
        return _generate(
            turn, model, args, _Request(turn, model, messages, kwargs, seen_live=seen_live)
        )
    return None


def _generate(
    turn: Turn, model: BaseChatModel, args: tuple[Any, ...], request: _Request
) -> Interception:
    first: Result | None = None
    while request.call.wants_reply:
        with turn.running(in_model=True):
            result = yield (model, request.prompt, *args), request.kwargs
        if result.error is not None:
            if request.was_refused(result.error):
                continue
            if first is not None and isinstance(result.error, Exception):
                break  # a further candidate was our idea, and must not fail the app
            request.failed(result.error)
            return result
        first, offered = first or result, False
        with turn.recorder.observing():
            reply: ChatResult = result.value.model_copy()
            generation, *others = reply.generations
            text = request.offer(reply, generation.message)
            message = request.without_our_logprobs(generation.message)
            if request.call.request:
                message = with_text(message, text)
            if message is not generation.message:
                changes = {"message": message, "text": str(message.text)}
                reply.generations = [generation.model_copy(update=changes), *others]
            offered = True
        if not offered:
            return first
    with turn.recorder.observing():
        step, reply = request.call.choose()
        turn.adopt(step, reply.generations[0].message)
        return Result(reply)
    assert first is not None
    return first


def _stream_request(
    model: BaseChatModel, input: Any, kwargs: dict[str, Any], *, is_async: bool
) -> tuple[Turn, _Request] | None:
    if (turn := current_turn()) is not None and not turn.in_model:
        with turn.recorder.observing():
            if internals.streams_natively(model, is_async=is_async, **kwargs):
                prompt = internals.prompt_of(model, input)
                return turn, _Request(turn, model, prompt, kwargs, seen_live=True)
    return None


def install_on_streams() -> None:
    """A native stream bypasses the method that `on_model` hooks."""
    original, async_original = BaseChatModel.stream, BaseChatModel.astream

    @functools.wraps(original)
    def stream(
        model: BaseChatModel, /, input: Any, config: Any = None, **kwargs: Any
    ) -> Iterator[Any]:
        if (watched := _stream_request(model, input, kwargs, is_async=False)) is None:
            yield from original(model, input, config, **kwargs)
            return
        turn, request = watched
        chunks: list[AIMessageChunk] = []
        source: Any = original(model, request.prompt, config, **request.kwargs)
        try:
            with closing(source):
                while True:
                    with turn.running(in_model=True):
                        chunk = next(source, None)
                    if chunk is None:
                        break
                    chunks.append(chunk)
                    yield request.without_our_logprobs(chunk)
        except Exception as error:
            if chunks or not request.was_refused(error):
                request.failed(error)
                chunks.clear()
                raise
            yield from stream(model, input, config, **kwargs)
        finally:
            request.streamed(chunks)

    @functools.wraps(async_original)
    async def astream(
        model: BaseChatModel, /, input: Any, config: Any = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        watched = _stream_request(model, input, kwargs, is_async=True)
        source: Any
        if watched is None:
            source = async_original(model, input, config, **kwargs)
            async with aclosing(source):
                async for chunk in source:
                    yield chunk
            return
        turn, request = watched
        chunks: list[AIMessageChunk] = []
        source = async_original(model, request.prompt, config, **request.kwargs)
        try:
            async with aclosing(source):
                while True:
                    with turn.running(in_model=True):
                        chunk = await anext(source, None)
                    if chunk is None:
                        break
                    chunks.append(chunk)
                    yield request.without_our_logprobs(chunk)
        except Exception as error:
            if chunks or not request.was_refused(error):
                request.failed(error)
                chunks.clear()
                raise
            async for chunk in astream(model, input, config, **kwargs):
                yield chunk
        finally:
            request.streamed(chunks)

    BaseChatModel.stream = stream  # type: ignore[method-assign,assignment]
    BaseChatModel.astream = astream  # type: ignore[method-assign,assignment]
