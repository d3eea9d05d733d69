"""What can be told of an agent or a workflow without running it."""

from importlib.metadata import version
from typing import Any

from agent_framework import FunctionTool, RawAgent, Workflow, WorkflowExecutor

from riskwake.adapter import Examination
from riskwake.replay.views import watcher_of
from riskwake_agent_framework.app import why_unwatchable
from riskwake_agent_framework.executors import makes_steps
from riskwake_agent_framework.memories import can_wait, lasting_memories, obstacle
from riskwake_agent_framework.parts import name_of, reached_by, reached_by_tool, workflows_in
from riskwake_agent_framework.request import gives_logprobs, model_name
from riskwake_agent_framework.tools import nature_of

TESTED_VERSIONS = ("1.26.",)


def examine(app: Any) -> Examination:
    watcher, installed = watcher_of(app), version("agent-framework-core")
    settings = watcher.settings if watcher else None
    declared = settings.recover.nodes if settings and settings.recover else {}
    found = Examination(
        framework=f"agent-framework-core {installed}",
        tested=installed.startswith(TESTED_VERSIONS),
        settings=settings,
        obstacle=why_unwatchable(app),
    )
    agents: list[RawAgent[Any]] = [] if isinstance(app, Workflow) else reached_by(app).agents
    for workflow in workflows_in(app) if isinstance(app, Workflow) else ():
        for executor in workflow.get_executors_list():
            if isinstance(executor, WorkflowExecutor):
                continue
            reached = reached_by(executor)
            agents += reached.agents
            found.nodes += [executor.id] * (makes_steps(executor) or any(reached))
            if reached.acts_unseen and executor.id not in declared:
                found.notes.append(
                    f"{executor.id} may act unseen: no rollback passes it unless it is in `nodes`."
                )
    for agent in agents:  # it grows by those that tools run
        agents += [inner for inner in _note_tools(agent, found) if inner not in agents]
        _note_agent(agent, found, declared, alone=agent is app)
    found.nodes, found.tools = sorted(set(found.nodes)), sorted(set(found.tools))
    return found


def _note_tools(agent: RawAgent[Any], found: Examination) -> list[RawAgent[Any]]:
    """Returns the agents that they run."""
    inner = []
    for tool in agent.default_options.get("tools", ()):
        if isinstance(tool, FunctionTool) and tool.func is not None:
            reached = reached_by_tool(tool)
            inner += reached.agents
            if reached.acts_unseen:
                found.notes.append(
                    f'{tool.name} may run an agent unseen. If it is "repeat", no rollback passes '
                    f"it unless unwatched_agent:{tool.name} is declared too."
                )
            hands_off = tool.func.__module__.startswith("agent_framework_orchestrations")
            found.tools.append(tool.name)
            if nature := "harmless" if hands_off else nature_of(tool, reached):
                found.natures[tool.name] = nature
    return inner


def _note_agent(agent: RawAgent[Any], found: Examination, declared: Any, *, alone: bool) -> None:
    given = gives_logprobs(agent.client, agent.default_options)
    asked = found.settings is not None and "logprobs" in found.settings.signals
    found.models[model_name(agent.client, agent.default_options)] = (
        asked if given is None else given
    )
    found.nodes.append(name_of(agent))
    for provider in lasting_memories(agent):
        found.nodes.append(provider.source_id)
        if declared.get(provider.source_id) != "repeat" and not (
            alone and can_wait(agent, provider)
        ):
            found.obstacle = obstacle(provider)
    for server in agent.mcp_tools:
        found.notes.append(
            f"The tools of the MCP server {server.name} are not known until it runs."
        )
