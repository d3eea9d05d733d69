"""Between LangChain's messages and riskwake's steps."""

from collections.abc import Mapping, Set
from dataclasses import is_dataclass
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph import types
from langgraph.types import Command
from pydantic import BaseModel

from riskwake.replay.hiding import hidden_in, masked
from riskwake_langgraph.replies import reading_of
from riskwake_langgraph.state import fields_of

MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_OVERWRITE: Any = getattr(types, "Overwrite", ())  # LangGraph 1.0.0 has none


def as_messages(channel: str, value: Any) -> list[BaseMessage]:
    """The messages in a state value, if that is what it holds."""
    items = value if isinstance(value, list) else [value]
    if not items or not (channel == "messages" or isinstance(items[-1], BaseMessage)):
        return []
    try:
        return [m for m in convert_to_messages(items) if not isinstance(m, RemoveMessage)]
    except Exception:  # an app may keep anything under that name
        return []


def users_turn(input: Any) -> BaseMessage | None:
    for channel, value in fields_of(input).items():
        last = as_messages(channel, value[-1:] if isinstance(value, list) else value)
        if last and isinstance(last[0], HumanMessage):
            return last[0]
    return None


def last_items(state: Any) -> dict[str, Any]:
    return {k: v[-1] for k, v in fields_of(state).items() if isinstance(v, list) and v}


def added(value: Any, last_before: Any) -> Any:
    """Of a list that a node returned whole, just what it appended."""
    value = value.value if isinstance(value, _OVERWRITE) else value
    if isinstance(value, list) and isinstance(last_before, BaseMessage | dict | tuple):
        known_id = getattr(last_before, "id", None)
        for index in range(len(value) - 1, -1, -1):
            item = value[index]
            if item is last_before or (known_id and getattr(item, "id", None) == known_id):
                return value[index + 1 :]
    return value


def as_arguments(state: Any, hidden: Set[str]) -> Any:
    """A declared node's input, less the ids and metadata that differ for each message made."""

    def said(item: Any, depth: int) -> Any:
        if isinstance(item, BaseMessage):
            calls = [(call["name"], call["args"]) for call in getattr(item, "tool_calls", ())]
            return {"type": item.type, "content": item.content, "tool_calls": calls}
        if depth and isinstance(item, list | tuple):
            return [said(part, depth - 1) for part in item]
        if depth and isinstance(item, Mapping | BaseModel):
            fields = {key: said(part, depth - 1) for key, part in fields_of(item).items()}
            return masked(fields, hidden_in([type(item)]))
        return item

    return masked(said(fields_of(state) if is_dataclass(state) else state, depth=5), hidden)


def reply_fields(message: BaseMessage) -> dict[str, Any]:
    """The fields of a Step that a reply gives."""
    return reading_of(message).step_fields() if isinstance(message, AIMessage) else {}


def told(output: Any) -> tuple[Any, str | None]:
    """What the tool said, and the kind of error if it was one."""
    if isinstance(output, Command):
        messages = output.update.get("messages") if isinstance(output.update, dict) else None
        output = messages[-1] if isinstance(messages, list) and messages else output.update
    if isinstance(output, ToolMessage):
        return output.content, "ToolError" if output.status == "error" else None
    return "" if output is None else output, None
