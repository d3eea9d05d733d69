"""The one reader of chat messages.

It knows the shapes of OpenAI's Chat and Responses, Anthropic, Bedrock, Gemini, Vercel, LangChain,
AutoGen, OpenInference and the GenAI conventions. It never raises: see `Turn.unread`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import parts, values
from riskwake.formats.dialects.parts import Call, Turn
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.model.step import INVALID_CALL, REFUSAL, finish_error

MAX_CALLS = 256
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "chatbot", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool_result"), "tool"),
}
_SEQUENCES = (list, tuple)
_WRAPPERS = ("message", "kwargs", "lc_kwargs", "data")
_CONTENT = ("parts", "content", "contents", "blocks", "text", "value")
_FINISH = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")


def turns(messages: Any) -> list[Turn]:
    """Of one message, or a list of them."""
    found: list[Turn] = []
    for message in _flat(messages):
        if turn := _plain(message):
            found.append(turn)
        elif parts.is_item(message):
            for piece in parts.read_part(message):
                _add(found, piece, "assistant", merge=bool(found) and found[-1].role == "assistant")
        else:
            found += _turns_of(message)
    return found


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return _is_pair(value)
    fields = unwrapped(value)
    if "role" in fields or parts.is_item(value):
        return True
    return bool(_role(value, fields)) and not fields.keys().isdisjoint(_CONTENT)


def unwrapped(message: Mapping[str, Any]) -> Mapping[str, Any]:
    for key in _WRAPPERS:
        if isinstance(message.get(key), dict):
            message = message[key]
    return message


def decoded(content: Any) -> Any:
    """Content that was made a string to fit an attribute, as its parts again."""
    if isinstance(content, str) and content.startswith("[{"):
        listed = values.parsed(content)
        if parts.are_parts(listed) or (listed and all(map(parts.is_tool_part, listed))):
            return listed
    return content


def merged(one: Turn, other: Turn) -> Turn:
    return one._replace(
        text=parts.joined([one.text, other.text]),
        calls=(*one.calls, *other.calls)[:MAX_CALLS],
        error=one.error or other.error,
        unread=one.unread or other.unread,
    )


def ending(fields: Mapping[str, Any]) -> str | None:
    """The error that a reply's reason for ending stands for."""
    reason = first(fields, *_FINISH) or mapping(fields.get("incomplete_details")).get("reason")
    return finish_error(reason) if reason else None


def _flat(messages: Any) -> Iterator[Any]:
    """LangChain puts a prompt inside a batch of one."""
    for each in [messages] if _is_pair(messages) else items(messages):
        if isinstance(each, list) and not _is_pair(each):
            yield from each
        elif each is not None:
            yield each


def _plain(message: Any) -> Turn | None:
    """A role and one text: by far the commonest shape, and prompts repeat their whole history."""
    if type(message) is not dict or len(message) != 2 + (message.get("finish_reason") == "stop"):
        return None
    said, listed = message.get("content"), message.get("parts")
    if type(listed) is list and len(listed) == 1 and type(part := listed[0]) is dict:
        said = part.get("content") if len(part) == 2 and part.get("type") == "text" else None
    if type(said) is str and (role := message.get("role")) in ("user", "assistant", "system"):
        return Turn(role, values.text(said))
    return None


def _is_pair(value: Any) -> bool:
    """LangChain's ("user", "text")."""
    return isinstance(value, _SEQUENCES) and len(value) == 2 and values.name(value[0]) in _ROLES


def _turns_of(message: Any) -> list[Turn]:
    if _is_pair(message):
        message = {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        return [Turn("", values.text(message))]
    fields = unwrapped(message)
    role = _role(message, fields)
    content = next((fields[key] for key in _CONTENT if fields.get(key) not in (None, [])), None)
    if role == "tool" and not any(map(_is_result, items(content))):
        return [_result(fields, content)]
    listed = list(_listed_calls(fields))
    found: list[Turn] = []
    for piece in (*_pieces(content, calls_are_listed=bool(listed)), *listed, *_remarks(fields)):
        _add(found, piece, role, merge=bool(found) and found[-1].role == role != "tool")
    if not found:
        lost = content is None and not role and any(fields.values())
        found = [
            Turn(role, values.text(message), unread=parts.UNKNOWN_SHAPE) if lost else Turn(role)
        ]
    if name := values.name(first(fields, "name", "source")):
        found = [each if each.answers else each._replace(name=name) for each in found]
    return found


def _add(found: list[Turn], piece: Turn, role: str, *, merge: bool) -> None:
    if piece.role:
        found.append(piece)
    elif merge:
        found[-1] = merged(found[-1], piece)
    else:
        found.append(piece._replace(role=role))


def _pieces(content: Any, *, calls_are_listed: bool) -> Iterable[Turn]:
    pieces = (piece for part in items(content) for piece in parts.read_part(part))
    return (piece for piece in pieces if not (piece.calls and calls_are_listed))


def _role(message: Mapping[str, Any], fields: Mapping[str, Any]) -> str:
    if given := values.name(fields.get("role") or fields.get("from")):
        return _ROLES.get(given.lower(), given)
    if "tool_call_id" in fields and fields["tool_call_id"] is not None:
        return "tool"
    # LangChain has a type, or else the path of a class such as AIMessageChunk.
    path = message.get("id") if "lc" in message else None
    kind = values.name(first(fields, "type") or first(message, "type")) or ""
    kind = str(path[-1]) if isinstance(path, list) and path else kind
    if source := isinstance(fields.get("source"), str) and kind and fields["source"]:  # AutoGen's
        return "user" if source == "user" else "assistant"
    return _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"), "")


def _is_result(part: Any) -> bool:
    """A tool's own data may look like a part, but names no call."""
    pieces = parts.read_part(part) if parts.is_tool_part(part) else ()
    return any(piece.answers and (piece.answers.id or piece.answers.name) for piece in pieces)


def _result(fields: Mapping[str, Any], content: Any) -> Turn:
    ids = items(first(fields, "tool_call_id", "toolCallId", "tool_call_ids", "id"))
    call = Call(first(fields, "name", "tool_name"), None, ids[0] if ids else None)
    failed = fields.get("status") == "error" or values.error_type(
        first(fields, "error", "is_error")
    )
    text = parts.result_text(fields.get("content") if content is None else content)
    return Turn("tool", text, answers=call, error="error" if failed else None)


def _listed_calls(fields: Mapping[str, Any]) -> Iterator[Turn]:
    invalid = items(fields.get("invalid_tool_calls") or None)
    for holder in (fields, {} if invalid else mapping(fields.get("additional_kwargs"))):
        if (
            listed := holder.get("tool_calls")
            or holder.get("toolCalls")
            or holder.get("function_call")
        ):
            calls = [values.parsed(call) for call in items(values.parsed(listed))[:MAX_CALLS]]
            known = [parts.call_of(call) for call in calls if isinstance(call, dict)]
            unread = None if known and len(known) == len(calls) else "tool calls that are no JSON"
            yield Turn("", calls=tuple(known), unread=unread)
            break
    if invalid:
        yield Turn("", calls=tuple(parts.call_of(mapping(c)) for c in invalid), error=INVALID_CALL)
    if name := fields.get("function_call_name"):
        yield Turn("", calls=(Call(name, fields.get("function_call_arguments_json")),))


def _remarks(fields: Mapping[str, Any]) -> Iterator[Turn]:
    if refusal := fields.get("refusal") or mapping(fields.get("additional_kwargs")).get("refusal"):
        yield Turn("", values.text(refusal), error=REFUSAL)
    if error := ending(fields) or ending(mapping(fields.get("response_metadata"))):
        yield Turn("", error=error)
