"""What can be told of a graph without running it."""

import functools
import inspect
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.constants import START
from langgraph.pregel import Pregel

from riskwake.adapter import Examination
from riskwake.replay.closures import closed_over, names_in
from riskwake_langgraph.graph import watcher_of
from riskwake_langgraph.internals import Graph, node_names
from riskwake_langgraph.known_tools import nature_of
from riskwake_langgraph.logprobs import has_logprobs_flag, model_name

TESTED_VERSIONS = ("1.3.",)
_MAX_OBJECTS = 50_000


def examine(graph: Graph) -> Examination:
    watcher = watcher_of(graph)
    settings = watcher.settings if watcher else None
    parts = list(_parts(graph))
    asked = settings is not None and "logprobs" in settings.signals
    graphs = [part for part in parts if isinstance(part, Pregel)]
    notes = ["Models and tools that a node builds while it runs cannot be seen from here."]
    if any(part.store is not None for part in graphs):
        notes.append(
            "A rollback leaves writes to the graph's store: declare such nodes in `nodes`."
        )
    return Examination(
        framework=f"langgraph {version('langgraph')}",
        tested=version("langgraph").startswith(TESTED_VERSIONS),
        settings=settings,
        nodes=sorted({name for part in parts for name in node_names(part)} - {START}),
        tools=sorted({part.name for part in parts if isinstance(part, BaseTool)}),
        natures={
            part.name: nature
            for part in parts
            if isinstance(part, BaseTool) and (nature := nature_of(part))
        },
        models={
            model_name(part): bool(
                getattr(part, "logprobs", None) or (asked and has_logprobs_flag(part, {}))
            )
            for part in parts
            if isinstance(part, BaseChatModel)
        },
        obstacle="it is compiled as a subgraph" if graph.checkpointer is True else None,
        notes=notes,
    )


def _parts(graph: Graph) -> Iterator[Any]:
    """The graphs, models and tools that the nodes refer to, through closures and globals."""
    seen: dict[int, Any] = {}
    stack: list[Any] = [graph]
    while stack and len(seen) < _MAX_OBJECTS:
        part = stack.pop()
        if id(part) not in seen and not _is_proxy(part):
            seen[id(part)] = part
            yield part
            stack.extend(_references(part))


def _is_proxy(part: Any) -> bool:
    """Even `isinstance` would make a lazy one, such as Django's settings, build its object."""
    return any("__class__" in vars(kind) for kind in type(part).__mro__[:-1])


def _references(part: Any) -> list[Any]:
    if isinstance(part, Pregel):
        return [node.bound for node in part.nodes.values()]
    if isinstance(part, BaseChatModel):
        return []
    if isinstance(part, dict | list | tuple):
        return list(part.values() if isinstance(part, dict) else part)
    if isinstance(part, functools.partial):
        return [part.func, part.args, part.keywords]
    if inspect.ismethod(part):
        return [part.__func__, getattr(part.__self__, "__dict__", None)]
    if inspect.isfunction(part):
        return _names_used_by(part)
    wraps_function = callable(part) and not inspect.isclass(part)
    return [getattr(part, "__dict__", None)] if isinstance(part, Runnable) or wraps_function else []


def _names_used_by(function: Any) -> list[Any]:
    found = [function.__defaults__, *closed_over(function)]
    if not str(function.__module__).startswith(("langchain", "langgraph", "pydantic")):
        found += map(function.__globals__.get, names_in(function.__code__))
    return found
