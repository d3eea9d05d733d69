"""A copy of an app for background replays, which leave the app's own agents alone."""

import copy
import functools
import inspect
from typing import Any

from autogen_agentchat.base import ChatAgent, Team, TerminationCondition
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.code_executor import CodeExecutor
from autogen_core.memory import Memory
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, StaticWorkbench, Workbench

from riskwake_autogen import internals, parts
from riskwake_autogen.state import MESSAGES

_COPIED = (
    ChatAgent,
    Team,
    TerminationCondition,
    ChatCompletionContext,
    StaticWorkbench,
    AgentTool,
    TeamTool,
)
_SHARED = (
    ChatCompletionClient,
    BaseTool,
    Workbench,
    Memory,
    CodeExecutor,
    type,
    functools.partial,
    *MESSAGES,
)


def clones_of(app: object) -> dict[int, Any] | None:
    """The copies by the ids of their originals; None if an agent holds what cannot be copied."""
    clones: dict[int, Any] = {}
    try:
        _clone(app, clones, custom=False)
    except Exception:
        return None
    return clones


def _clone(value: Any, clones: dict[int, Any], *, custom: bool) -> Any:
    """`custom`: the value belongs to a class of the user's, whose code may change it."""
    if id(value) in clones:
        return clones[id(value)]
    if type(value) in (list, tuple):
        return type(value)(_clone(item, clones, custom=custom) for item in value)
    if type(value) is dict:
        return {key: _clone(item, clones, custom=custom) for key, item in value.items()}
    if not isinstance(value, _COPIED):
        shared = not custom or isinstance(value, _SHARED) or inspect.isroutine(value)
        return value if shared else copy.deepcopy(value)
    clone: Any = copy.copy(value)
    clones[id(value)] = clone
    is_team = isinstance(clone, BaseGroupChat)
    custom = not is_team and not type(value).__module__.startswith("autogen_")
    for name, item in parts.attributes(value).items():
        vars(clone)[name] = _clone(item, clones, custom=custom)
    if is_team:
        internals.detach(clone)
    return clone
