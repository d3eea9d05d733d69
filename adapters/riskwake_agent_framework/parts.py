"""Finds the agents that an executor or a tool may run, and what else they hold."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeGuard, TypeVar

from agent_framework import (
    AgentExecutor,
    BaseAgent,
    ChatMiddlewareLayer,
    FunctionTool,
    RawAgent,
    Workflow,
    WorkflowExecutor,
)

from riskwake.replay.closures import closed_over, names_in

T = TypeVar("T")

_MAX_LOOKED_AT, _MAX_ITEMS = 400, 32
_SCALARS = (str, bytes, int, float, bool, type(None))


class Reached(NamedTuple):
    agents: list[RawAgent[Any]]
    """Those whose calls can be watched."""
    acts_unseen: bool
    """It has an agent that cannot be watched, makes agents as it goes, or calls a tool by hand."""


def takes_middleware(agent: object) -> TypeGuard[RawAgent[Any]]:
    return isinstance(agent, RawAgent) and isinstance(agent.client, ChatMiddlewareLayer)


def name_of(agent: BaseAgent) -> str:
    return agent.name or "agent"  # its id would differ in each process


def is_frameworks(kind: type | FunctionType) -> bool:
    return (kind.__module__ or "").startswith("agent_framework")


def held(owner: object, kind: type[T]) -> dict[str, T]:
    """By their type, since the framework does not name them in its API."""
    return {name: value for name, value in vars(owner).items() if isinstance(value, kind)}


def workflows_in(workflow: Workflow) -> Iterator[Workflow]:
    yield workflow
    for executor in workflow.get_executors_list():
        if isinstance(executor, WorkflowExecutor):
            yield from workflows_in(executor.workflow)


def reached_by_tool(tool: FunctionTool) -> Reached:
    """Another tool that it calls by hand is its own code, for which its declaration speaks."""
    function = tool.func.__func__ if type(tool.func) is MethodType else tool.func
    reached = reached_by(function, acting=(Workflow,))
    if function is tool.func and "self" not in _parameters_of(function):
        return reached
    # A method's object, which `@tool` keeps. That its other methods make agents says nothing.
    parts = [part for part in vars(tool).values() if type(part) is not dict]
    return reached._replace(agents=reached_by(parts).agents)


def _parameters_of(function: Any) -> tuple[str, ...]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code.co_varnames[: code.co_argcount] if code else ()


def reached_by(start: object, acting: tuple[type, ...] = (FunctionTool, Workflow)) -> Reached:
    """Looks through attributes, closures and the globals that code names, nearest first."""
    if isinstance(start, AgentExecutor) and is_frameworks(type(start)):
        start = start.agent
    agents, unseen = [], False
    found, seen = [start], {id(start)}
    for value in islice(found, _MAX_LOOKED_AT):
        # By its type alone, since `isinstance` would make a lazy object load itself.
        if issubclass(kind := type(value), RawAgent) and takes_middleware(value):
            agents.append(value)
        elif _acts(value, kind) or issubclass(kind, acting):
            unseen = True
        else:
            for part in _parts_of(value, kind, is_start=value is start):
                if type(part) not in _SCALARS and id(part) not in seen:
                    seen.add(id(part))
                    found.append(part)
    return Reached(agents, unseen)


def _acts(value: Any, kind: type) -> bool:
    if issubclass(kind, type):
        return issubclass(value, BaseAgent)
    if kind is FunctionType:
        return "as_agent" in value.__code__.co_names
    return hasattr(kind, "run") and hasattr(kind, "create_session")


def _parts_of(value: Any, kind: type, *, is_start: bool) -> Iterable[Any]:
    if kind in (dict, list, tuple):
        return list(islice(value.values() if kind is dict else value, _MAX_ITEMS))
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind is partial:
        return value.func, value.args, value.keywords
    if kind is FunctionType:
        return _captured_by(value)
    package = kind.__module__.partition(".")[0]
    is_plumbing = package == "agent_framework" or package in sys.stdlib_module_names
    if issubclass(kind, type | ModuleType) or (is_plumbing and not is_start):
        return ()
    members = () if is_frameworks(kind) else list(vars(kind).values())
    attributes = list(islice(getattr(value, "__dict__", {}).values(), _MAX_LOOKED_AT))
    return *attributes, *(member for member in members if type(member) is not property)


def _captured_by(function: FunctionType) -> Iterator[Any]:
    yield from closed_over(function)
    if not function.__globals__.get("__name__", "").startswith("agent_framework"):
        yield from map(function.__globals__.get, names_in(function.__code__))
