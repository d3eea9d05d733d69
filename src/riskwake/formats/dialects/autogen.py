"""AutoGen's own spans. They hold no model calls, but each delivery quotes its message."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import calls, chat, exchange, parts, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.values import items, mapping
from riskwake.formats.otlp.span import Span, nanoseconds

_PEOPLE = ("user", "user_proxy")


def is_runtime(span: Span) -> bool:
    return span.name.startswith("autogen ") and "messaging.operation" in span.attributes


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    envelope = mapping(values.parsed(span.attributes.get("message")))
    fields: dict[str, Any] = {"role": "runtime"}
    if opening := items(envelope.get("messages")):
        fields["task"] = values.text(mapping(opening[-1]).get("content"))
    if error := mapping(envelope.get("error")):
        fields |= {"fatal": True, "error": values.name(error.get("error_type")) or "error"}
        fields["error_message"] = values.text(error.get("error_message"))
    message = envelope.get("message") or mapping(envelope.get("response")).get("chat_message")
    return fields | {"relayed": tuple(_messages(mapping(message)))}


def _messages(message: Mapping[str, Any]) -> Iterator[Message]:
    key, source = values.name(message.get("id")), values.name(message.get("source"))
    kind, content = str(message.get("type")), message.get("content")
    if not source:
        return
    at_ns = _time(message.get("created_at"))
    # Versions before 0.6 give messages no id.
    key = (key or f"{calls.fingerprint(values.text(message) or ''):08x}")[:64]
    if kind == "ToolCallExecutionEvent":
        for index, result in enumerate(map(mapping, items(content)[: chat.MAX_CALLS])):
            call = parts.call_of(result).record()
            yield Message(
                id=f"{key}.{index}",
                kind="tool",
                agent=call.name,
                content=values.text(result.get("content")),
                answers=call,
                error="error" if result.get("is_error") else None,
                at_ns=at_ns,
            )
        return
    if kind == "ToolCallRequestEvent":
        said = calls.output_fields(exchange.said(chat.turns({"tool_calls": content})))
    elif kind.endswith("Event"):  # thoughts, streamed chunks and the manager's choices
        return
    else:
        said = {"content": values.text(content)}
    usage = mapping(message.get("models_usage"))
    yield Message(
        id=key,
        kind="user" if source in _PEOPLE else "agent",
        agent=source,
        **said,
        input_tokens=values.count(usage.get("prompt_tokens")),
        output_tokens=values.count(usage.get("completion_tokens")),
        at_ns=at_ns,
    )


def _time(moment: Any) -> int | None:
    try:
        since = nanoseconds(moment)
    except (TypeError, ValueError, OverflowError):
        return None
    return since if 0 <= since < 2**63 else None
