"""The hook on tools: a step for each result, and no call that the ledger forbids."""

import dataclasses
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.types import Command

from riskwake.adapter import Edge
from riskwake.replay.hiding import masked
from riskwake_langgraph.guard import Guard
from riskwake_langgraph.intercept import Interception, Result
from riskwake_langgraph.internals import EXECUTION_KEY, own_arguments
from riskwake_langgraph.known_tools import nature_of
from riskwake_langgraph.messages import told
from riskwake_langgraph.turn import Turn, current_turn

_validating: ContextVar[tuple[BaseTool | None, Guard | None]] = ContextVar(
    "riskwake_validating", default=(None, None)
)


def on_tool(tool: BaseTool, /, tool_input: Any, *args: Any, **kwargs: Any) -> Interception | None:
    turn = current_turn(even_withdrawn=True) or _turn_in(kwargs.get("config"))
    return _use(turn, tool, tool_input, args, kwargs) if turn else None


def _turn_in(config: Any) -> Turn | None:
    """A plain thread inherits no context, but its caller may have passed the config on."""
    configurable = (config or {}).get("configurable") or {}
    if (execution := configurable.get(EXECUTION_KEY)) is None or not execution.tracker.matters:
        return None
    frame = execution.tracker.by_namespace.get(configurable.get("checkpoint_ns"))
    return frame and Turn(execution.tracker, frame)


def _use(
    turn: Turn, tool: BaseTool, tool_input: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Interception:
    call_id, arguments, injected = kwargs.get("tool_call_id"), tool_input, None
    edges: list[Edge] = []
    nature = None
    with turn.recorder.observing():
        if isinstance(tool_input, dict):
            arguments = own_arguments(tool, tool_input)
            injected = _injected_state(tool_input, arguments, call_id)
        nature = nature_of(tool) if turn.recorder.recovers else None
        asker = turn.tracker.provenance.asker(call_id)
        edges = [Edge(parent=asker.id, evidence="call")] if asker else turn.edges()
    guard = Guard(
        turn, "tools", tool.name, arguments, call_id=call_id, hidden=injected, nature=nature
    )
    turn.frame.tools_used.add(tool.name)
    children_before = len(turn.frame.children)

    if guard.answered:
        result = Result(_readdressed(guard.receipt, call_id))
    else:
        token = _validating.set((tool, guard))
        with turn.running(in_tool=True, covered=guard.covers):
            result = yield (tool, tool_input, *args), kwargs
        _validating.reset(token)

    error: str | None
    with turn.recorder.observing():
        if result.error is not None:
            guard.raised(result.error)
            if isinstance(result.error, GraphBubbleUp) or not isinstance(result.error, Exception):
                return result
            turn.tracker.is_news(result.error)
            content, error = str(result.error), type(result.error).__name__
        else:
            content, error = told(result.value)
            if error is None:
                guard.succeeded(content, result.value)
        if len(turn.frame.children) > children_before:  # an agent used as a tool
            edges += [Edge(parent=s, evidence="control") for s in turn.frame.children[-1].tails]
        shown = masked(content, turn.tracker.hidden)  # it may be an update of the state
        turn.adopt(turn.recorder.record(guard.draft(shown, error, edges=edges)))
    return result


def on_validation(tool: BaseTool, /, *args: Any, **kwargs: Any) -> Interception | None:
    """A tool reads its arguments before any of its code runs."""
    called, guard = _validating.get()
    if called is not tool or guard is None:
        return None
    _validating.set((None, None))  # what the tool's own code validates later is no rejection
    return _validate(guard, ((tool, *args), kwargs))


def _validate(guard: Guard, call: tuple[tuple[Any, ...], dict[str, Any]]) -> Interception:
    result = yield call
    if isinstance(result.error, Exception):
        guard.rejected()
    return result


def _injected_state(given: dict[str, Any], own: dict[str, Any], call_id: str | None) -> Any:
    """State that the graph passes to a tool is an argument like any other."""
    return {
        name: value
        for name, value in given.items()
        if name not in own
        and value is not call_id
        and not isinstance(value, ToolRuntime | BaseStore)
    }


def _readdressed(output: Any, call_id: str | None) -> Any:
    """A recorded result, as the answer to a call with another id."""
    if isinstance(output, ToolMessage):
        return output.model_copy(update={"tool_call_id": call_id}) if call_id else output.content
    if isinstance(output, Command) and isinstance(output.update, dict):
        messages = output.update.get("messages")
        if isinstance(messages, list) and messages and call_id:
            last = messages[-1]
            if isinstance(last, dict) and "tool_call_id" in last:
                last = {**last, "tool_call_id": call_id}
            update = {**output.update, "messages": [*messages[:-1], _readdressed(last, call_id)]}
            return dataclasses.replace(output, update=update)
    if isinstance(output, list) and output and isinstance(output[0], ToolMessage | Command):
        return [_readdressed(item, call_id) for item in output]
    return output
