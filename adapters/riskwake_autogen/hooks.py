"""Where the adapter steps in."""

import functools
from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.base import ChatAgent, TerminationCondition
from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.teams import BaseGroupChat
from autogen_core.code_executor import CodeExecutor
from autogen_core.memory import Memory
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseStreamTool, BaseTool, Workbench

from riskwake_autogen import internals, models, parts, teams, tools, turns
from riskwake_autogen.intercept import Hook, Invoked, family, intercept, on_new_subclass
from riskwake_autogen.scope import Scope, current_scope
from riskwake_autogen.spending import outside_a_run

_HOOKS: list[tuple[type, str, Hook]] = [
    (*internals.SELECT, teams.on_selection),
    (*internals.ORCHESTRATOR_HEARS, teams.on_thread_update),
    (TerminationCondition, "__call__", teams.on_condition),
    (ExternalTermination, "reset", teams.on_switch_reset),
    (ChatAgent, "on_messages", turns.on_messages),
    (ChatAgent, "on_messages_stream", turns.on_messages_stream),
    (CodeExecutorAgent, "execute_code_block", turns.on_approval),
    (ChatCompletionClient, "create", models.on_create),
    (ChatCompletionClient, "create_stream", models.on_create_stream),
    (Workbench, "call_tool", tools.on_workbench),
    (Workbench, "call_tool_stream", tools.on_workbench_stream),
    (BaseTool, "run", tools.on_tool),
    (BaseStreamTool, "run_stream", tools.on_tool_stream),
    (CodeExecutor, "execute_code_blocks", tools.on_code),
]
_ASIDES: list[tuple[type, str]] = [
    (Memory, "update_context"),
    (ChatCompletionContext, "add_message"),
    (ChatCompletionContext, "get_messages"),
]


def install() -> None:
    """Before each run, since the app may have defined or patched agents, clients and tools."""
    _install_once()
    for root, name, hook in _HOOKS:
        for kind in family(root):
            intercept(kind, name, hook, outside_a_run if root is ChatCompletionClient else None)
    for root, name in _ASIDES:
        for kind in family(root):
            if not parts.defined_in(kind, name, "autogen_core"):  # AutoGen's own ask no model
                intercept(kind, name, _on_aside)


def _on_aside(scope: Scope, invoked: Invoked) -> Any:
    return scope.changing(invoked.owner, lambda: models.on_aside(scope, invoked))


@functools.cache
def _install_once() -> None:
    intercept(BaseGroupChat, "run_stream", teams.on_run)
    handlers, name = internals.HANDLE
    setattr(handlers, name, teams.handling(getattr(handlers, name)))
    for root in (ChatAgent, ChatCompletionClient, Workbench, BaseTool, CodeExecutor):
        on_new_subclass(root, _install_within_a_run)


def _install_within_a_run() -> None:
    if scope := current_scope():
        with scope.recorder.observing():
            install()
