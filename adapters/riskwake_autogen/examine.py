"""What can be told of a team or an agent without running it."""

from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import ChatAgent, Team
from autogen_core.code_executor import CodeExecutor
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, StaticWorkbench, Workbench

from riskwake.adapter import Examination
from riskwake.replay.views import watcher_of
from riskwake_autogen import internals, parts
from riskwake_autogen.request import model_name
from riskwake_autogen.tools import CODE_TOOL

TESTED_VERSIONS = ("0.7.5",)


def examine(app: Any) -> Examination:
    watcher = watcher_of(app)
    settings = watcher.settings if watcher else None
    found = parts.within(app, (ChatAgent, Team, Workbench, BaseTool))
    agents = [part for part in found if isinstance(part, ChatAgent)]
    asked = settings is not None and "logprobs" in settings.signals
    declared = settings.recover.nodes if settings and settings.recover else {}
    return Examination(
        framework=f"autogen-agentchat {internals.VERSION}",
        tested=internals.VERSION in TESTED_VERSIONS,
        settings=settings,
        nodes=sorted({agent.name for agent in agents}),
        tools=sorted({name for part in found for name in _tools_of(part)}),
        models={
            model_name(client): not internals.streams(agent)
            and bool(internals.client_options(client).get("logprobs", asked))
            for agent in agents
            for client in parts.held(agent, ChatCompletionClient)
        },
        obstacle=parts.obstacle(found),
        notes=sorted({note for part in found if (note := _note_on(part, declared))}),
    )


def _tools_of(part: Any) -> list[str]:
    if isinstance(part, BaseTool):
        return []
    renamed, in_workbenches = internals.renamed_tools(part), any(parts.held(part, Workbench))
    tools = [] if in_workbenches else parts.held(part, BaseTool)
    code = [CODE_TOOL for _ in parts.held(part, CodeExecutor)]
    return [*(renamed.get(tool.name, tool.name) for tool in tools), *code]


def _note_on(part: Any, declared: Any) -> str | None:
    if isinstance(part, Workbench) and not isinstance(part, StaticWorkbench):
        return f"The tools of a {type(part).__name__} cannot be seen until it runs."
    if isinstance(part, UserProxyAgent):
        return f"{part.name} asks a person, so no rollback passes its turn."
    asks = isinstance(part, CodeExecutorAgent) and internals.asks_approval(part)
    if asks and part.name not in declared:
        return f"{part.name} asks for approvals: no rollback passes one unless it is in `nodes`."
    if isinstance(part, ChatAgent) and parts.acts_unseen(part) and part.name not in declared:
        return f"{part.name} acts without tools: no rollback passes it unless it is in `nodes`."
    if parts.is_custom_without_state(part):
        return (
            f"{part.name} has no save_state, so a rollback restores only its model contexts and "
            "lists of messages."
        )
    return None
