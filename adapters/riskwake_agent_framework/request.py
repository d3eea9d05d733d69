"""One call of a chat client, in the terms of riskwake's sampling loop."""

import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any

from agent_framework import ChatContext, ChatResponse, ChatResponseUpdate, Content, Message

from riskwake.adapter import ChatRequest, Journal, Reading, Removals, ToolCall, plain, without_tags
from riskwake.replay.chat_request import Role, joined
from riskwake.replay.classes import is_a
from riskwake.replay.model_call import read_logprobs
from riskwake.replay.sampling import Sample, only_observes
from riskwake_agent_framework.messages import contents_of, words

_CHAT, _RESPONSES = "RawOpenAIChatCompletionClient", "RawOpenAIChatClient"
_INCLUDE = "message.output_text.logprobs"


def model_name(client: object, options: Mapping[str, Any]) -> str:
    return str(options.get("model") or getattr(client, "model", None) or type(client).__name__)


def gives_logprobs(client: object, options: Mapping[str, Any]) -> bool | None:
    """None if the client has a flag for them, and the app has not set it."""
    if is_a(client, _RESPONSES):
        return _INCLUDE in (options.get("include") or ()) or None
    return options.get("logprobs", None if is_a(client, _CHAT) else False)  # type: ignore[no-any-return]


def _endpoint(client: object) -> str:
    return str(getattr(client, "service_url", str)())


class Request(ChatRequest[Message, ChatResponse[Any]]):
    def __init__(self, here: Journal, context: ChatContext) -> None:
        client, options = context.client, dict(context.options or {})
        self._here, self._client, self._given = here, client, context.options
        if isinstance(choice := options.get("tool_choice"), Mapping):
            options["tool_choice"] = choice.get("mode")
        if kept_as := options.get("conversation_id"):
            # Only the Responses API is known to branch from an earlier reply.
            branches = is_a(client, _RESPONSES) and not kept_as.startswith("conv_")
            options["previous_response_id" if branches else "conversation"] = kept_as
        super().__init__(
            prompt=context.messages,
            model=model_name(client, options),
            endpoint="" if only_observes(here.recorder) else _endpoint(client),
            options=options,
            streamed=context.stream,
            takes_logprobs_flag=gives_logprobs(client, options) is None,
            responses_api=bool(kept_as or getattr(client, "STORES_BY_DEFAULT", False)),
            thinks=bool(options.get("thinking")),
        )
        self._streamed_tokens: list[Any] = []

    def options_for(self, sample: Sample[Message, ChatResponse[Any]]) -> Any:
        added: dict[str, Any] = {}
        if sample.instructions:
            added["instructions"] = joined(self.options.get("instructions"), sample.instructions)
        if sample.logprobs and is_a(self._client, _RESPONSES):
            added["include"] = [*(self.options.get("include") or ()), _INCLUDE]
        elif sample.logprobs:
            added["logprobs"] = True
        return {**(self._given or {}), **added} if added else self._given

    def passing(self, update: ChatResponseUpdate, removals: Removals) -> None:
        """Reads a chunk, and cleans it in place: the client makes its reply of these very ones."""
        with self._here.recorder.observing():
            self._streamed_tokens += _tokens(update, update.contents)
            update.contents = self._cleaned(update.contents, removals)
            if removals.logprobs and update.additional_properties:
                update.additional_properties = _without_logprobs(update.additional_properties)

    def role(self, message: Message) -> Role:
        if message.role == "assistant":  # another agent's reply bears its name
            return "prefill" if message is self.prompt[-1] and _is_prefill(message) else "assistant"
        return "tool" if message.role == "tool" else "user" if message.role == "user" else "system"

    def text(self, message: Message) -> str:
        return str(words(message))

    def call_id(self, message: Message) -> str | None:
        return next((call.call_id for call in contents_of([message], "function_call")), None)

    def user_message(self, text: str) -> Message:
        return Message("user", [text])

    def annotated(self, message: Message, before: str | None, after: str | None) -> Message:
        contents, note = list(message.contents), Content.from_text(joined(before, after))
        if [content.type for content in contents] == ["text"]:
            contents = [_replace(contents[0], text=joined(before, contents[0].text, after))]
        elif contents and (last := contents[-1]).type == "function_result":
            told = joined(words(last), note.text)
            contents[-1] = _replace(last, result=told, items=last.items and [*last.items, note])
        else:
            contents.append(note)
        return _replace(message, contents=contents)  # type: ignore[no-any-return]

    def with_thinking(self, message: Message, thinking: Any) -> Message:
        return _replace(message, contents=[*thinking, *message.contents])  # type: ignore[no-any-return]

    def read(self, reply: ChatResponse[Any]) -> Reading:
        texts, usage = list(contents_of(reply.messages, "text")), reply.usage_details or {}
        refusals = [text.text for text in texts if _is_refusal(text)]
        calls = [(call, _arguments(call)) for call in contents_of(reply.messages, "function_call")]
        return Reading(
            text="" if refusals else reply.text,
            tool_calls=[
                ToolCall(name=call.name or "", arguments=plain(arguments), id=call.call_id)
                for call, arguments in calls
            ],
            has_broken_call=any(isinstance(arguments, str) for _, arguments in calls),
            refusal=joined(*refusals) or None,
            finish_reason=reply.finish_reason,
            signals=read_logprobs(self._streamed_tokens or _tokens(reply, texts)),
            input_tokens=usage.get("input_token_count"),
            output_tokens=usage.get("output_token_count"),
            thinking=list(filter(self._is_signed, contents_of(reply.messages, "text_reasoning"))),
        )

    def cleaned(self, reply: ChatResponse[Any], removals: Removals) -> ChatResponse[Any]:
        messages = [
            _replace(m, contents=self._cleaned(m.contents, removals)) for m in reply.messages
        ]
        cleaned: ChatResponse[Any] = _replace(reply, messages=messages)
        if removals.logprobs:
            cleaned.additional_properties = _without_logprobs(reply.additional_properties)
        return cleaned

    def admit(self, tool: str) -> None:
        self._here.guard(tool, None, nature="at_provider")

    def _cleaned(self, contents: list[Content], removals: Removals) -> list[Content]:
        texts = [content.text or "" for content in contents if content.type == "text"]
        kept, untagged = [], iter(without_tags(texts) if removals.tags else texts)
        for content in contents:
            if content.type == "text" and (removals.tags or removals.logprobs):
                content = _replace(content, text=next(untagged))
                if removals.logprobs:  # they would be saved, and sent back with each prompt
                    content.additional_properties = _without_logprobs(content.additional_properties)
            if not (removals.thinking and self._is_signed(content)):
                kept.append(content)
        return kept

    def _is_signed(self, content: Content) -> bool:
        return content.type == "text_reasoning" and "claude" in self.model


def _is_prefill(message: Message) -> bool:
    return not message.author_name and all(content.type == "text" for content in message.contents)


def _is_refusal(text: Content) -> bool:
    return text.additional_properties.get("model_output_kind") == "refusal"


def _arguments(call: Content) -> Any:
    if not isinstance(call.arguments, str):
        return call.arguments or {}
    try:
        return json.loads(call.arguments or "{}")
    except (ValueError, RecursionError):
        return call.arguments


def _tokens(
    reply: ChatResponse[Any] | ChatResponseUpdate, contents: Iterable[Content]
) -> list[Any]:
    """The Responses API has them with each text, and Chat Completions with the reply."""
    found = [t for c in contents for t in c.additional_properties.get("logprobs") or ()]
    whole = (reply.additional_properties or {}).get("logprobs")
    return found or list(
        (whole if isinstance(whole, list) else getattr(whole, "content", ())) or ()
    )


def _without_logprobs(properties: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in properties.items() if key != "logprobs"}
    if "logprobs" in kept.get("openai", ()) and (rest := _without_logprobs(kept.pop("openai"))):
        kept["openai"] = rest
    return kept


def _replace(original: Any, **changes: Any) -> Any:
    changed = copy.copy(original)
    vars(changed).update(changes)
    return changed
