"""A model's request and its reply, out of whichever envelope a provider or a tracer put them in."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from riskwake.formats.dialects import chat, parts, values
from riskwake.formats.dialects.parts import Turn
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.model.run import AgentSpec, ToolSpec

MAX_INSTRUCTION_CHARACTERS = 32_000
MAX_TOOLS = 128
_MAX_DESCRIPTION_CHARACTERS = 2000
_MAX_ENVELOPES = 6
_PROMPTS = ("messages", "contents", "input", "prompt", "prompts")
_INSTRUCTIONS = (
    "system",
    "instructions",
    "system_instruction",
    "systemInstruction",
    "system_prompt",
)
_INPUT_TOKENS = (
    "input_tokens",
    "prompt_tokens",
    "inputTokens",
    "promptTokens",
    "input",
    "promptTokenCount",
)
_OUTPUT_TOKENS = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "completionTokens",
    "output",
    "candidatesTokenCount",
)
_OF_MESSAGES = re.compile(r"""["'](role|choices|generations|messages|parts|candidates)["']\s*:""")
_BROKEN = Turn("", unread="JSON that is cut short, or Python's notation")


class Request(NamedTuple):
    turns: Sequence[Turn] = ()
    tools: Any = None
    """Their definitions, as they were found."""


class Reply(NamedTuple):
    turns: Sequence[Turn] = ()
    id: Any = None
    usage: Any = None


def request(given: Any) -> Request:
    """`given` is a request, messages or a plain prompt, as JSON text or parsed."""
    value = values.payload(given)
    if _is_broken(value):
        return Request([_BROKEN])
    tools = None
    if isinstance(value, dict) and not chat.is_message(value):
        fields = value if first(value, *_PROMPTS) else values.arguments(value)
        if isinstance(fields, dict) and (prompt := first(fields, *_PROMPTS)) is not None:
            config = mapping(first(fields, "config", "toolConfig"))
            tools = first(fields, "tools", "functions") or config.get("tools")
            system = first(fields, *_INSTRUCTIONS) or first(config, *_INSTRUCTIONS)
            return Request([*instructions(system), *_spoken_by("user", prompt)], tools)
        value = fields or None
    # Langfuse lists the tools' definitions among the messages.
    if isinstance(value, list) and value and _is_definition(value[-1]):
        tools = [each["content"] for each in value if _is_definition(each)]
        value = [each for each in value if not _is_definition(each)]
    return Request(_spoken_by("user", value), tools)


def reply(given: Any) -> Reply:
    """Of several choices, the first is the one that is used."""
    value = values.payload(given)
    if _are_messages(value):
        return Reply(_spoken_by("assistant", value))
    if _is_broken(value):
        return Reply([_BROKEN])
    envelope, error = mapping(value), None
    for _ in range(_MAX_ENVELOPES):
        error = error or chat.ending(mapping(value))
        if (inner := _opened(value)) is value:
            break
        value = inner
    if isinstance(value, list) and not any(
        map(chat.is_message, items(value[0] if value else None))
    ):
        value = {"content": value} if parts.are_parts(value) else value
    found = _spoken_by("assistant", value)
    if error:
        found = [*found[:-1], (found or [Turn("assistant")])[-1]._replace(error=error)]
    usage = first(envelope, "usage", "usage_metadata", "usageMetadata")
    provider_id = envelope.get("id") if first(envelope, "choices", "output", "usage") else None
    return Reply(
        found, provider_id, usage or mapping(envelope.get("llm_output")).get("token_usage")
    )


def instructions(system: Any) -> list[Turn]:
    if not system:
        return []
    content = first(mapping(system), "parts", "content") or chat.decoded(system)
    return chat.turns({"role": "system", "content": content}) if content else []


def said(turns: Sequence[Turn]) -> Turn:
    """A model's reply as one turn. Some tracers make a message of each of its items."""
    if len(turns) == 1 and turns[0].role != "tool":
        return turns[0]
    asked = [index for index, turn in enumerate(turns[:-1]) if turn.role in ("system", "user")]
    turns = turns[asked[-1] + 1 :] if asked else turns  # some put the prompt before it
    whole = Turn("assistant")
    for before, turn in zip((whole, *turns), turns, strict=False):
        if turn.role != "tool":
            if turn.text and before.text and before.role != "tool":
                break  # another choice
            whole = chat.merged(whole, turn)
    return whole


def token_counts(usage: Any) -> dict[str, Any]:
    counts = mapping(values.parsed(usage))
    return {
        "input_tokens": values.count(first(counts, *_INPUT_TOKENS)),
        "output_tokens": values.count(first(counts, *_OUTPUT_TOKENS)),
    }


def spec_of(turns: Sequence[Turn], tools: Any, agent: str = "agent") -> AgentSpec | None:
    """What a request tells its model besides the conversation."""
    told = "\n\n".join([turn.text for turn in turns if turn.role == "system" and turn.text])
    specs = tuple(_tool_specs(tools))[:MAX_TOOLS] if tools else ()
    if not told and not specs:
        return None
    return AgentSpec(
        agent=agent, instructions=told[:MAX_INSTRUCTION_CHARACTERS] or None, tools=specs
    )


def _tool_specs(tools: Any) -> Iterator[ToolSpec]:
    for tool in items(values.parsed(tools)):
        fields = mapping(values.parsed(tool))
        for each in items(first(fields, "function_declarations", "functionDeclarations") or fields):
            each = mapping(first(mapping(each), "function", "toolSpec") or each)
            if name := values.name(first(each, "name", "type")):
                text = values.text(each.get("description")) or ""
                yield ToolSpec(name=name, description=text[:_MAX_DESCRIPTION_CHARACTERS] or None)


def _spoken_by(role: str, messages: Any) -> list[Turn]:
    """`role` is for what has none."""
    return [turn if turn.role else turn._replace(role=role) for turn in chat.turns(messages)]


def _are_messages(value: Any) -> bool:
    """With no envelope, which is the commonest case."""
    return isinstance(value, list) and bool(value) and "role" in mapping(value[0])


def _is_broken(value: Any) -> bool:
    if not isinstance(value, str) or value[:1] not in ("[", "{"):
        return False
    return bool(_OF_MESSAGES.search(value, 0, 200))


def _is_definition(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or len(message) != 2:
        return False
    content = mapping(message.get("content"))
    return "function" in content or {"name", "description"} <= content.keys()


def _opened(value: Any) -> Any:
    """What is inside one envelope, or else the value itself."""
    if isinstance(value, list) and value and {"message", "index"} <= mapping(value[0]).keys():
        return value[0]
    if not isinstance(value, dict) or "role" in value:
        return value
    if isinstance(choices := first(value, "choices", "generations", "candidates"), list):
        return (items(choices[0]) or [None])[0] if choices else None
    if isinstance(inner := first(value, "message", "delta", "content"), dict):
        return inner
    return _only(value, "output", "outputs", "messages", "completion", "response")


def _only(fields: Mapping[str, Any], *keys: str) -> Any:
    """A model's own JSON may have such a key too, but then with others, and a plain value."""
    for key in fields.keys() & keys:
        held = fields[key]
        if len(fields) == 1 or isinstance(held, list | dict) or "model" in fields:
            return first(fields, *keys)
    return fields
