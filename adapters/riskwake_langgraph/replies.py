"""What a model's message says, and the message without what riskwake caused to be in it."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from riskwake.adapter import ToolCall, plain
from riskwake.replay.chat_request import Reading, without_tags

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_FINISH_KEYS = ("reason", "finish_reason", "stop_reason", "stopReason", "done_reason")


def text_of(message: BaseMessage) -> str:
    """`message.text` would copy it twice."""
    return message.content if type(message.content) is str else str(message.text)


def reading_of(message: BaseMessage, **more: Any) -> Reading:
    if not isinstance(message, AIMessage):
        return Reading(text=text_of(message), **more)
    usage: Mapping[str, Any] = message.usage_metadata or {}
    ending = message.response_metadata.get("incomplete_details") or message.response_metadata
    blocks = () if isinstance(message.content, str) else message.content
    refusals = [_native(block).get("refusal") for block in blocks]
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return Reading(
        text=text_of(message),
        tool_calls=[
            ToolCall(name=call["name"] or "", arguments=plain(call["args"]), id=call["id"])
            for call in calls
        ],
        has_broken_call=bool(message.invalid_tool_calls),
        refusal=message.additional_kwargs.get("refusal") or "".join(filter(None, refusals)),
        finish_reason=next(filter(None, map(ending.get, _FINISH_KEYS)), None),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        **more,
    )


def blocks_of(message: BaseMessage) -> list[Any]:
    content = message.content
    return (
        content
        if isinstance(content, list)
        else [{"type": "text", "text": content}][: len(content)]
    )


def is_thinking(block: Any) -> bool:
    return _native(block).get("type") in _THINKING


def _native(block: Any) -> Mapping[str, Any]:
    """With `output_version="v1"` LangChain wraps the blocks that it has no form for."""
    if not isinstance(block, dict):
        return {}
    inner = block.get("value") if block.get("type") == "non_standard" else block
    return inner if isinstance(inner, dict) else {}


def untagged(content: str | list[Any]) -> str | list[Any]:
    """Every block stays in its place, with its citations and ids."""
    if isinstance(content, str):
        return without_tags([content])[0]
    texts = list(map(_text_in, content))
    kept = []
    for block, before, text in zip(content, texts, without_tags(texts), strict=True):
        if text == before:
            kept.append(block)
        elif isinstance(block, str):
            kept += [text] if text else []
        elif text or block.get("id") or block.get("extras"):  # Anthropic refuses an empty text
            kept.append({**block, "text": text})
    return kept


def _text_in(block: Any) -> str:
    if isinstance(block, str):
        return block
    return str(block.get("text", "")) if block.get("type") == "text" else ""
