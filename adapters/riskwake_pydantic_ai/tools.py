"""What can be told of an agent's tools from their definitions."""

import inspect
from typing import Any

from pydantic_ai import FunctionToolset, Tool, ToolDefinition
from pydantic_ai.agent import AbstractAgent

from riskwake.replay.tool_call import Nature

_BUILT_IN = ("tool-search", "capability-load")


def nature_of(tool: ToolDefinition) -> Nature | None:
    if tool.tool_kind in _BUILT_IN:
        return "harmless"
    return "read_only_hint" if tool.annotations and tool.annotations.read_only else None


def toolsets_of(agent: AbstractAgent[Any, Any]) -> list[Any]:
    leaves: list[Any] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    return leaves


def tools_of(agent: AbstractAgent[Any, Any]) -> dict[str, Tool[Any]]:
    """Those that are functions, and so are known before a run."""
    known = (each for each in toolsets_of(agent) if isinstance(each, FunctionToolset))
    return {name: tool for toolset in known for name, tool in toolset.tools.items()}


def agents_in(tool: Tool[Any]) -> list[AbstractAgent[Any, Any]]:
    """Those that its code names. One that it reaches through `deps` or a helper is missed."""
    function = inspect.unwrap(tool.function)
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return []
    names = inspect.getclosurevars(function)
    values = (*names.nonlocals.values(), *names.globals.values())
    return [value for value in values if isinstance(value, AbstractAgent)]


def unwatched_agents(agent: AbstractAgent[Any, Any] | None, tool: str) -> list[str]:
    """The agents inside this tool that have tools of their own, which no hook of ours will see."""
    found = tools_of(agent).get(tool) if agent else None
    return [
        inner.name or "agent"
        for inner in (agents_in(found) if found else ())
        if not hasattr(inner, "watcher")
        and any(getattr(toolset, "tools", True) for toolset in toolsets_of(inner))
    ]
