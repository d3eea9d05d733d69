"""OpenAI chat messages, and the dialects that benchmarks write, as steps of a run file."""

import json
from collections import deque
from contextlib import suppress
from typing import Any

from pydantic import JsonValue

from riskwake.model.base import Record
from riskwake.model.errors import InputError

_INSTRUCTIONS = ("system", "developer")
_KINDS = {"assistant": "agent", "user": "user", "tool": "tool", "function": "tool"}


class _Function(Record):
    name: str
    arguments: JsonValue = None


class _Call(Record):
    """OpenAI nests the name and arguments under `function`; τ² does not."""

    id: str | None = None
    function: _Function | None = None
    name: str | None = None
    arguments: JsonValue = None


class _Token(Record):
    token: str
    logprob: float


class _Logprobs(Record):
    content: list[_Token] | None = None


class Message(Record):
    role: str
    content: JsonValue = None
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None
    id: str | None = None
    error: JsonValue = None
    logprobs: _Logprobs | None = None


def steps_of(messages: list[Message]) -> list[dict[str, Any]]:
    """System prompts are the app's set-up, and not steps."""
    steps: list[dict[str, Any]] = []
    unanswered: deque[dict[str, Any]] = deque()
    for number, message in enumerate(messages):
        role = message.role.strip().lower()
        if role in _INSTRUCTIONS:
            continue
        if role not in _KINDS:
            raise InputError(f"message {number} has the unknown role {message.role!r}")
        step: dict[str, Any] = {
            "agent": message.name or role,
            "kind": _KINDS[role],
            "content": _text(message.content) or message.refusal or "",
        }
        if calls := _calls(message):
            step["tool_calls"], unanswered = calls, deque(calls)
        if step["kind"] == "tool":
            if call := _answered(message, unanswered):
                step |= {"agent": call["name"], "answers": call}
            step["error"] = bool(message.error)
        if tokens := message.logprobs and message.logprobs.content:
            step["tokens"] = [token.token for token in tokens]
            step["token_logprobs"] = [token.logprob for token in tokens]
        steps.append(step)
    return steps


def first_request(steps: list[dict[str, Any]]) -> str | None:
    return next((s["content"] for s in steps if s["kind"] == "user" and s["content"]), None)


def _text(content: JsonValue) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content):
        return "\n".join(_part(part) for part in content if isinstance(part, dict))
    return json.dumps(content, ensure_ascii=False)


def _part(part: dict[str, JsonValue]) -> str:
    kind = str(part["type"])
    if kind.endswith("text") or kind == "refusal":
        return _text(part.get("text") or part.get("refusal"))
    return f"[{kind}]"


def _calls(message: Message) -> list[dict[str, Any]]:
    legacy = [_Call(function=message.function_call)] if message.function_call else []
    calls = []
    for call in message.tool_calls or legacy:
        function = call.function or call
        arguments = function.arguments
        if isinstance(arguments, str):
            # Arguments that are not JSON are the model's mistake, and stay as it wrote them.
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments, parse_constant=str)
        calls.append({"id": call.id, "name": function.name or "tool", "arguments": arguments})
    return calls


def _answered(message: Message, unanswered: deque[dict[str, Any]]) -> dict[str, Any] | None:
    wanted = message.tool_call_id or message.id
    by_id = (call for call in unanswered if wanted and call["id"] == wanted)
    in_turn = (call for call in unanswered if message.name in (None, call["name"]))
    if call := next(by_id, None) or next(in_turn, None):
        unanswered.remove(call)
    return call
