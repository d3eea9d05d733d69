"""One request to a Pydantic AI model, in the terms of riskwake's sampling loop."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from pydantic_ai import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from riskwake.adapter import ChatRequest, Journal, Reading, Removals, without_tags
from riskwake.replay.chat_request import Role, joined
from riskwake.replay.classes import class_names
from riskwake.replay.sampling import Sample, only_observes
from riskwake_pydantic_ai.messages import reading_of, signed_thinking, text_of

_PROVIDER = re.compile(r"^(openai|anthropic|google|xai|bedrock)_")
_RENAMED = {"conversation_id": "conversation", "native_tools": "tools"}


def kinds_of(model: Model) -> frozenset[str]:
    """The names of its classes, and of those of the models behind it."""
    if isinstance(model, WrapperModel):
        return kinds_of(model.wrapped)
    if isinstance(model, FallbackModel):
        return frozenset().union(*map(kinds_of, model.models))
    return class_names(type(model))


def has_logprobs_flag(model: Model) -> bool:
    return not kinds_of(model).isdisjoint(("OpenAIChatModel", "OpenAIResponsesModel"))


class Request(ChatRequest[ModelMessage, ModelResponse]):
    def __init__(
        self,
        journal: Journal,
        model: Model,
        messages: list[ModelMessage],
        settings: Any,
        parameters: ModelRequestParameters,
        *,
        streamed: bool,
    ) -> None:
        options = _options({**(model.settings or {}), **(settings or {})}, parameters)
        system = [
            p.content for m in messages[:1] for p in m.parts if isinstance(p, SystemPromptPart)
        ]
        instructions = [part.content for part in parameters.instruction_parts or ()]
        super().__init__(
            prompt=messages,
            model=model.model_name,
            endpoint="" if only_observes(journal.recorder) else model.base_url or "",
            options=options | {"instructions": joined(*system, *instructions)},
            streamed=streamed,
            takes_logprobs_flag="logprobs" not in options and has_logprobs_flag(model),
            responses_api="OpenAIResponsesModel" in kinds_of(model),
            thinks="claude" in model.model_name
            and bool(parameters.thinking or options.get("thinking")),
            marks_cache=bool(parameters.cache or options.get("cache_messages")),
        )
        self._journal, self._settings, self._parameters = journal, settings, parameters

    def arguments(
        self, sample: Sample[ModelMessage, ModelResponse]
    ) -> tuple[list[ModelMessage], Any, ModelRequestParameters]:
        settings, parameters = self._settings, self._parameters
        if sample.logprobs:
            settings = {**(settings or {}), "openai_logprobs": True}
        if sample.instructions:
            note = InstructionPart(sample.instructions, dynamic=True)
            parameters = replace(
                parameters, instruction_parts=[*(parameters.instruction_parts or ()), note]
            )
        return list(sample.prompt), settings, parameters

    def texts(self) -> Iterator[str]:
        return chain([self.options["instructions"]], super().texts())

    def role(self, message: ModelMessage) -> Role:
        if isinstance(message, ModelResponse):
            return "prefill" if message is self.prompt[-1] else "assistant"
        last = message.parts[-1] if message.parts else None
        if isinstance(last, ToolReturnPart):
            return "tool"
        return "user" if isinstance(last, UserPromptPart) else "system"

    def text(self, message: ModelMessage) -> str:
        return text_of(message)

    def call_id(self, message: ModelMessage) -> str | None:
        calls = message.tool_calls if isinstance(message, ModelResponse) else ()
        return next((call.tool_call_id for call in calls), None)

    def user_message(self, text: str) -> ModelMessage:
        return ModelRequest.user_text_prompt(text)

    def annotated(self, message: Any, before: str | None, after: str | None) -> Any:
        *earlier, last = message.parts
        content: Any = last.content
        if isinstance(last, ToolReturnPart):
            text = joined(before, last.model_response_str(wrap_if_error=False), after)
            content = [text, *last.files] if last.files else text
        elif isinstance(content, str):
            content = joined(before, content, after)
        else:
            content = [*content, joined(before, after)]
        return replace(message, parts=[*earlier, replace(last, content=content)])

    def read(self, reply: ModelResponse) -> Reading:
        return reading_of(reply)

    def cleaned(self, reply: ModelResponse, removals: Removals) -> ModelResponse:
        void = signed_thinking(reply) if removals.thinking else ()
        parts: list[Any] = [part for part in reply.parts if part not in void]
        texts = [index for index, part in enumerate(parts) if isinstance(part, TextPart)]
        if removals.tags:
            for index, text in zip(
                texts, without_tags([parts[i].content for i in texts]), strict=True
            ):
                parts[index] = replace(parts[index], content=text)
        if removals.logprobs:
            reply, parts = _without_logprobs(reply), list(map(_without_logprobs, parts))
        return replace(reply, parts=parts)

    def with_thinking(self, message: Any, thinking: Any) -> Any:
        return replace(message, parts=[*thinking, *message.parts])

    def admit(self, tool: str) -> None:
        self._journal.guard(tool, None, nature="at_provider")


def _options(settings: dict[str, Any], parameters: ModelRequestParameters) -> dict[str, Any]:
    """Under the providers' own names, in which riskwake's rules for them are written."""
    bare = {_PROVIDER.sub("", key): value for key, value in settings.items()}
    options = {_RENAMED.get(key, key): value for key, value in bare.items()}
    native = [{"type": tool.kind} for tool in parameters.native_tools]
    return options | {
        "tools": [*parameters.function_tools, *native, *(options.get("tools") or ())],
        "reuse_last_container": True,
        "response_format": not parameters.allow_text_output
        or parameters.output_mode in ("native", "prompted"),
    }


def _without_logprobs(item: Any) -> Any:
    details = dict(getattr(item, "provider_details", None) or {})
    return (
        replace(item, provider_details=details or None) if details.pop("logprobs", None) else item
    )
