"""What is known of a tool that the app has not declared."""

import inspect
from typing import Any

from langchain_core.tools import BaseTool

from riskwake.replay.tool_call import Nature

# Their tools change only the graph's state, or start an agent whose own tools are guarded.
_IN_STATE = (
    "langgraph_supervisor.handoff",
    "langgraph_swarm.handoff",
    "langchain.agents.middleware.todo",
    "deepagents.middleware.subagents",
)
_FILES = "deepagents.middleware.filesystem"
_READS_FILES = ("ls", "read_file", "glob", "grep")


def nature_of(tool: BaseTool) -> Nature | None:
    fields = vars(tool)
    function = fields.get("func") or fields.get("coroutine")
    # A function of the app's that copied another's name with `wraps` keeps its own globals.
    module = getattr(function, "__globals__", {}).get("__name__")
    if module in _IN_STATE or (module == _FILES and _leaves_the_world(tool.name, function)):
        return "harmless"
    metadata = tool.metadata or {}
    if metadata.get("readOnlyHint") is True:
        return "read_only_hint"
    return "hand_off" if "__handoff_destination" in metadata else None


def _leaves_the_world(name: str, function: Any) -> bool:
    middleware = inspect.getclosurevars(function).nonlocals.get("self")
    backend = type(getattr(middleware, "backend", None))
    return name in _READS_FILES or backend.__module__ == "deepagents.backends.state"
