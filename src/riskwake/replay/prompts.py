"""What a run keeps of its prompts: each agent's instructions and tools, and a few facts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, islice, takewhile
from typing import Any

from riskwake.model.run import AgentSpec, ToolSpec
from riskwake.model.step import Step
from riskwake.replay.chat_request import ChatRequest, joined
from riskwake.replay.provider_tools import has_conversation, offered_tools
from riskwake.risk.findings.origins import all_sourced
from riskwake.util.plain import as_name, as_text

_MAX_INSTRUCTIONS, _MAX_TOOLS, _MAX_DESCRIPTION = 16_000, 64, 500
_MAX_EARLIER_TEXT, _MAX_EARLIER_TURNS, _MAX_TURN = 6_000, 30, 1_500
_MAX_STEPS_SEARCHED = 256
_BLANK = AgentSpec.model_construct(agent="")


def spec_of(chat: ChatRequest[Any, Any], steps: Sequence[Step]) -> AgentSpec:
    """For `Recorder.describe`, which gives it the agent's name."""
    system = takewhile(lambda message: chat.role(message) == "system", chat.prompt)
    given = chat.options.get("instructions")
    instructions = joined(given if isinstance(given, str) else None, *map(chat.text, system))
    has_replied = any(step.kind == "agent" for step in steps)
    if has_replied and not (instructions or offered_tools(chat)):
        return _BLANK
    tools = (found for tool in offered_tools(chat) for found in _specs(tool))
    # Validating would turn an excerpt into a plain string, and hide the rest from `redact`.
    return _BLANK.replace(
        instructions=as_text(instructions, _MAX_INSTRUCTIONS) or None,
        tools=tuple(islice(tools, _MAX_TOOLS)),
        # Until an agent has replied in this run, every reply in the prompt is from before it.
        earlier_turns=() if has_replied else _last_turns(chat),
    )


def _last_turns(chat: ChatRequest[Any, Any]) -> tuple[tuple[str, str], ...]:
    """Up to the last reply, since what follows that is the run's own input."""
    backwards = dropwhile(lambda message: chat.role(message) != "assistant", reversed(chat.prompt))
    turns, room = [], _MAX_EARLIER_TEXT
    for message in islice(backwards, _MAX_EARLIER_TURNS):
        if room > 0 and (role := chat.role(message)) != "system" and (text := chat.text(message)):
            turns.append((role, as_text(text, _MAX_TURN)))
            room -= min(len(text), _MAX_TURN)
    return tuple(reversed(turns))


def with_prompt_facts(draft: Step, chat: ChatRequest[Any, Any], steps: Sequence[Step]) -> Step:
    """With the fields that say what its model knew beyond the run's `steps`."""
    sourced, earlier = all_sourced(draft, chat.texts()), _has_earlier_turns(chat, steps)
    return draft.replace(sourced=sourced, earlier_turns=earlier) if sourced or earlier else draft


def _has_earlier_turns(chat: ChatRequest[Any, Any], steps: Sequence[Step]) -> bool:
    for message in chat.prompt:
        if chat.role(message) == "assistant":
            return not _is_among(steps, chat.text(message), chat.call_id(message))
    return bool(chat.options.get("previous_response_id")) or has_conversation(chat)


def _is_among(steps: Sequence[Step], text: str, call_id: str | None) -> bool:
    for step in islice(steps, _MAX_STEPS_SEARCHED):
        if step.kind == "agent" and (
            any(call.id == call_id for call in step.tool_calls)
            if call_id
            else step.content and step.content in text
        ):
            return True
    return False


def _specs(tool: Any) -> Iterator[ToolSpec]:
    """A framework's tool object, or any provider's JSON."""
    if inner := _field(tool, "function") or _field(tool, "toolSpec"):
        tool = inner if isinstance(inner, Mapping) else tool
    for declared in _field(tool, "function_declarations") or [tool]:
        if name := _field(declared, "name") or _field(declared, "type"):
            description = as_text(_field(declared, "description") or "", _MAX_DESCRIPTION)
            yield ToolSpec(name=as_name(name)).replace(description=description or None)


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
