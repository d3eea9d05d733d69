"""The fields of an Observation, for a call of a model or a tool. Every dialect ends here."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, cast

from riskwake.formats.dialects import chat, exchange, parts, values
from riskwake.formats.dialects.exchange import Reply, Request
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.parts import Call, Turn
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.model.step import Signals, Step
from riskwake.risk.findings.origins import all_sourced

MAX_INPUT_CHARACTERS = 8000
MAX_PROMPT_MESSAGES = 256
_REPR_OF_CALL = re.compile(r"\[?[A-Z]\w{0,40}(ToolCall|FunctionCall|ToolUseBlock)\(")
_CALL_AS_REPR = Turn("", unread="a tool call in Python's notation")


def model(
    request: Request,
    reply: Reply,
    keys: tuple[str, str],
    *,
    name: Any = None,
    signals: Signals | None = None,
) -> dict[str, Any]:
    """`keys` are the attributes that the request and the reply came from."""
    prompt, said = request.turns[-MAX_PROMPT_MESSAGES:], exchange.said(reply.turns)
    message = Message(
        id=values.name(reply.id),
        **_prompt_fields(prompt),
        **output_fields(said),
        **exchange.token_counts(reply.usage),
        signals=signals,
        model=values.name(name),
    )
    # It reads only the content and the calls, which a message has as a step does.
    texts = (turn.text for turn in reversed(request.turns) if turn.text)
    if all_sourced(cast(Step, message), texts):
        message = message.replace(sourced=True)
    fields = {"role": "model", "message": message, "task": request_in(prompt)}
    if spec := exchange.spec_of(request.turns, request.tools):
        fields["spec"] = spec
    if len(prompt) > 1 or (prompt and prompt[0].role == "tool"):
        results = list(takewhile(lambda turn: turn.role != "assistant", reversed(prompt)))
        fields["relayed"] = results_in(results[::-1])
    replied = [_CALL_AS_REPR] if said.text and _REPR_OF_CALL.match(said.text) else reply.turns
    fields["unread"] = unread(keys[0], prompt) + unread(keys[1], replied)
    return fields


def tool(call: Call, output: Any, description: Any = None) -> dict[str, Any]:
    """`output` is the tool's own result or a message that holds it, as JSON text or parsed."""
    result = _result(output)
    asked = call._replace(id=call.id or (result.answers and result.answers.id))
    spec = description and exchange.spec_of((), {"name": call.name, "description": description})
    return {
        "role": "tool",
        "message": _answer(result._replace(answers=asked)),
        "spec": spec or None,
    }


def retrieval(call: Call, documents: Any) -> dict[str, Any]:
    fields = (mapping(chat.unwrapped(mapping(each))) or {"text": each} for each in items(documents))
    texts = (
        first(each, "page_content", "pageContent", "content", "text") or each for each in fields
    )
    found = "\n\n".join(filter(None, map(values.text, texts)))
    return tool(call, None if documents is None else found)


def answer(output: Any) -> dict[str, Any]:
    """The fields of a Message, from what an agent returned: its last words, or else all of it."""
    value = values.payload(output)
    turns = exchange.reply(value).turns if isinstance(value, dict | list) else ()
    spoken = [turn for turn in turns if turn.role == "assistant" and not turn.unread]
    return output_fields(spoken[-1]) if spoken else {"content": values.text(value or None)}


def output_fields(said: Turn) -> dict[str, Any]:
    if not said.calls:
        return {"content": said.text, "error": said.error}
    calls = tuple(call.record() for call in said.calls)
    # Where arguments are shown, text would be too: there was none.
    silent = said.text is None and any(call.arguments is not None for call in calls)
    return {"content": "" if silent else said.text, "tool_calls": calls, "error": said.error}


def results_in(turns: Sequence[Turn]) -> tuple[Message, ...]:
    return tuple(_answer(turn) for turn in turns[-chat.MAX_CALLS :] if turn.role == "tool")


def request_in(prompt: Sequence[Turn]) -> str | None:
    """What the user last asked."""
    for turn in prompt[::-1]:
        if turn.role == "user" and turn.text:
            return turn.text[:MAX_INPUT_CHARACTERS]
    return None


def unread(key: str, turns: Iterable[Turn]) -> tuple[str, ...]:
    causes = [f"`{key}` holds {turn.unread}" for turn in turns if turn.unread]
    return tuple(dict.fromkeys(causes)) if causes else ()


def fingerprint(text: str) -> int:
    return zlib.crc32(text.strip().encode())


def call_fingerprint(call_id: str) -> int:
    return fingerprint(f"\0{call_id}")


def _prompt_fields(prompt: Sequence[Turn]) -> dict[str, Any]:
    prints = [fingerprint(each.text) for each in prompt if each.text]
    if history := [each for each in prompt if each.role in ("assistant", "tool")]:
        ids = (call.id for each in history for call in (*each.calls, each.answers) if call)
        prints += [call_fingerprint(name) for name in dict.fromkeys(map(values.name, ids)) if name]
    if not prints:
        return {}
    last = None if prompt[-1].role in ("tool", "system") else prompt[-1].text
    return {
        "prompt": tuple(prints),
        "input": last and last[:MAX_INPUT_CHARACTERS],
        "has_history": bool(history),
    }


def _answer(result: Turn) -> Message:
    call = (result.answers or Call()).record()
    return Message(
        kind="tool", agent=call.name, content=result.text, answers=call, error=result.error
    )


def _result(output: Any) -> Turn:
    value = values.payload(output)
    update: Mapping[str, Any] = mapping(mapping(value).get("update"))  # LangGraph's Command
    held = (items(update.get("messages")) or [value])[-1]
    if chat.is_message(held) and (last := chat.turns(held)[-1:]) and last[0].role == "tool":
        return last[0]
    # JSON text is kept as the tool wrote it, which is how the model will be shown it.
    opened = isinstance(value, str) or parts.are_parts(value)
    return Turn("tool", parts.result_text(value if opened else output))
