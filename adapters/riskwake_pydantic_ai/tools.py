"""What can be told of an agent's tools from their definitions."""

import inspect
from collections.abc import Iterator
from typing import Any

from pydantic_ai import FunctionToolset, Tool, ToolDefinition
from pydantic_ai.agent import AbstractAgent

from riskwake.replay.closures import closed_over, names_in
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


def agents_in(tool: Tool[Any], deps: Any = None) -> list[AbstractAgent[Any, Any]]:
    """Those that its code names. One that it reaches through a helper is missed."""
    return [value for value in _named_by(tool, deps) if isinstance(value, AbstractAgent)]


def unwatched_agents(
    agent: AbstractAgent[Any, Any] | None, tool: str, deps: Any = None
) -> list[str]:
    """The agents inside this tool that may have tools, which no hook of ours will see."""
    if agent is None or (found := tools_of(agent).get(tool)) is None:
        return []
    names = [
        inner.name or "agent"
        for inner in agents_in(found, deps)
        if not hasattr(inner, "watcher")
        and any(getattr(toolset, "tools", True) for toolset in toolsets_of(inner))
    ]
    kinds = (value for value in _named_by(found, deps) if isinstance(value, type))
    makes_one = any(issubclass(kind, AbstractAgent) for kind in kinds)
    return [*names, *[tool] * makes_one]


def _named_by(tool: Tool[Any], deps: Any) -> Iterator[Any]:
    """Its closure, and the globals and the attributes of its object and `deps` that it names."""
    function: Any = inspect.unwrap(tool.function)
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        return
    yield from closed_over(function)
    owner = getattr(tool.function, "__self__", None)
    scopes = function.__globals__, getattr(owner, "__dict__", {}), getattr(deps, "__dict__", {})
    for name in dict.fromkeys(names_in(function.__code__)):
        yield from (scope[name] for scope in scopes if name in scope)
