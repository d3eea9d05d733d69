"""The parts of a message's content, in every provider's spelling."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import ValidationError

from riskwake.formats.dialects import values
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.documents import too_deep
from riskwake.model.base import encodable
from riskwake.model.step import INVALID_CALL, REFUSAL, ToolCall

UNNAMED = "tool"
"""The name of a call that has none."""
UNKNOWN_SHAPE = "JSON of an unknown shape"

_TEXTS = {"text", "input_text", "output_text", "refusal", "text_delta", "guard_content"}
_MEDIA = {"image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video"}
_MEDIA |= {"file", "input_file", "document", "blob", "uri", "media", "inline_data", "file_data"}
_UNSPOKEN = {"reasoning", "reasoning_content", "thinking", "redacted_thinking", "cache_point"}
_UNSPOKEN |= {
    "step_start",
    "source",
    "source_url",
    "item_reference",
    "mcp_list_tools",
    "compaction",
}
_CALLS = ("_call", "tool_use", "executable_code")
_RESULTS = ("_result", "_call_output", "_call_response", "function_response", "tool_error")
# Bedrock and Gemini give a part no type; its one key says what it is.
_KEYS = (
    *("toolUse", "toolResult", "functionCall", "function_call", "functionResponse"),
    *("function_response", "executableCode", "executable_code", "codeExecutionResult"),
    *("code_execution_result", "reasoningContent", "cachePoint", "guardContent", "image"),
    *("document", "video", "inlineData", "inline_data", "fileData", "file_data", "text", "json"),
)
_NAMES = ("name", "toolName", "tool_name", "function_name")
_IDS = ("call_id", "toolCallId", "tool_call_id", "toolUseId", "tool_use_id", "id")
_ARGUMENTS = ("arguments", "args", "input", "action", "queries", "code", "server_tool_call")
_OUTPUTS = ("content", "output", "response", "result", "error", "errorText")


class Call(NamedTuple):
    """A tool call as it was found. Most are in a prompt's history, and never worth validating."""

    name: Any = None
    arguments: Any = None
    id: Any = None

    def record(self) -> ToolCall:
        name, call_id = values.name(self.name) or UNNAMED, values.name(self.id)
        structured = values.parsed(self.arguments)
        if isinstance(structured, dict | list) and not too_deep(structured):
            try:
                return ToolCall(name=name, arguments=structured, id=call_id)
            except ValidationError:
                pass
        return ToolCall(name=name, arguments=values.text(self.arguments), id=call_id)


class Turn(NamedTuple):
    """What one speaker said at once. Each tool result is a turn, whichever message held it."""

    role: str
    """`system`, `user`, `assistant` or `tool`, else as it was given; empty if it was not."""
    text: str | None = None
    calls: tuple[Call, ...] = ()
    answers: Call | None = None
    error: str | None = None
    name: str | None = None
    unread: str | None = None
    """What in it was not understood."""


def read_part(part: Any) -> list[Turn]:
    """Pieces of a turn, which have no role unless they are a tool's result."""
    if not isinstance(part, dict):
        return [Turn("", values.text(part))]
    kind, fields = _typed(part)
    if kind in _TEXTS:
        said = first(fields, "text", "content", "refusal")
        said = first(said, "value", "text") or said if isinstance(said, dict) else said
        return [Turn("", values.text(said), error=REFUSAL if kind == "refusal" else None)]
    if kind in _UNSPOKEN:
        return []
    if kind in _MEDIA:
        return [Turn("", f"[{kind}]")]
    if kind == "json":
        return [Turn("", values.text(first(fields, "json", "value")))]
    if kind.endswith(_RESULTS):
        return [_result(fields, failed=kind == "tool_error")]
    if kind.endswith(_CALLS):
        call = call_of(fields)
        call = call if call.name or kind == "tool_call" else call._replace(name=_stem(kind))
        asked = Turn("", calls=(call,), error=INVALID_CALL if "invalid" in kind else None)
        answered = first(fields, "output", "result", "errorText") is not None
        return [asked, _result(fields)] if answered else [asked]
    if not kind:
        return [Turn("", values.text(part), unread=UNKNOWN_SHAPE)]
    return [Turn("", f"[{kind}]", unread=f"a part of the type {kind!r}")]


def is_tool_part(part: Any) -> bool:
    return isinstance(part, dict) and _typed(part)[0].endswith((*_CALLS, *_RESULTS))


def is_item(value: Any) -> bool:
    """A part that stands among messages, as in OpenAI's Responses."""
    if not isinstance(value, dict) or "role" in value:
        return False
    return is_tool_part(value) or _typed(value)[0] in _UNSPOKEN


def are_parts(content: Any) -> bool:
    """Strictly, since a tool's result or a model's answer may be any list of objects."""
    return isinstance(content, list) and bool(content) and all(map(_is_part, content))


def call_of(fields: Mapping[str, Any]) -> Call:
    call = mapping(fields.get("tool_call", fields))
    function = mapping(first(call, "function", "custom")) or call
    return Call(first(function, *_NAMES), first(function, *_ARGUMENTS), first(call, *_IDS))


def result_text(result: Any) -> str | None:
    """A tool's result: its parts as their text, and any other structure as JSON."""
    if are_parts(result) and (pieces := [piece for part in result for piece in read_part(part)]):
        return joined([piece.text for piece in pieces]) or ""
    if isinstance(result, dict) and result.keys() == {"type", "value"}:  # Vercel's
        return result_text(result["value"])
    return values.text(result)


def joined(texts: list[str | None]) -> str | None:
    known = [text for text in texts if text is not None]
    return "\n".join(filter(None, known))[: values.MAX_CHARACTERS] if known else None


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    kind, fields = _typed(part)
    if "type" not in part and len(part) == 1:
        has_media = first(fields, "source", "data", "file_uri", "fileUri") is not None
        return next(iter(part)) in _KEYS and (has_media or kind not in _MEDIA)
    if kind in _TEXTS:
        return "type" in part and not part.keys().isdisjoint(("text", "content", "refusal"))
    if kind in _MEDIA:
        has_data = not part.keys().isdisjoint((kind, "data", "image_url", "base64"))
        return "type" in part and (has_data or isinstance(part.get("source"), dict))
    return kind in _UNSPOKEN or (is_tool_part(part) and first(fields, *_IDS[:-1]) is not None)


def _result(fields: Mapping[str, Any], *, failed: bool = False) -> Turn:
    output = first(fields, *_OUTPUTS)
    states = (fields.get("status"), fields.get("state"), mapping(output).get("type"))
    failed = failed or any(isinstance(state, str) and "error" in state for state in states)
    failed = failed or bool(first(fields, "is_error", "isError"))
    call = Call(first(fields, *_NAMES), None, first(fields, *_IDS))
    return Turn("tool", result_text(output), answers=call, error="error" if failed else None)


def _typed(part: dict[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """What kind of part it is, and its fields."""
    if "message_content" in part:  # OpenInference's
        part = {**part, **mapping(part["message_content"])}
    if isinstance(kind := first(part, "type", "block_type"), str):
        if "toolCallId" in part and "state" in part:  # Vercel's UI has a type for each tool
            return "tool_call", {"name": kind.removeprefix("tool-"), **part}
        if kind == "tool-invocation":
            return "tool_call", mapping(part.get("toolInvocation"))
        return "tool_call" if kind == "function" else _snake_case(kind[:64]), part
    if "tool.name" in part:  # any-agent's
        return "tool_call", {"name": part["tool.name"], "arguments": part.get("tool.args")}
    if part.get("thought") is True:
        return "reasoning", part
    for key in _KEYS:
        if (held := part.get(key)) is not None:
            return _snake_case(key), held if isinstance(held, dict) and key != "json" else part
    if first(part, *_NAMES) is not None and first(part, *_ARGUMENTS[:3]) is not None:
        return "tool_call" if first(part, *_IDS) is not None else "", part
    if "content" in part:
        return "tool_result" if "call_id" in part else "text" if len(part) == 1 else "", part
    return "", part


def _stem(kind: str) -> str | None:
    """A provider's own tools are named by their type."""
    stem = kind.removesuffix("_call")
    return None if stem in ("function", "tool_use") else stem


@lru_cache(256)
def _snake_case(word: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", encodable(word)).lower()
