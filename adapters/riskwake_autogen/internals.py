"""Every use of AutoGen's private API. Importing this fails if any of it has moved."""

import asyncio
import inspect
import re
from collections.abc import Collection, Mapping
from importlib.metadata import version
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.base import TerminationCondition
from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.messages import BaseChatMessage, StopMessage
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.teams._group_chat._base_group_chat_manager import BaseGroupChatManager
from autogen_agentchat.teams._group_chat._chat_agent_container import ChatAgentContainer
from autogen_agentchat.teams._group_chat._events import (
    GroupChatPause,
    GroupChatStart,
    GroupChatTermination,
)
from autogen_agentchat.teams._group_chat._magentic_one._magentic_one_orchestrator import (
    MagenticOneOrchestrator,
)
from autogen_agentchat.teams._group_chat._sequential_routed_agent import SequentialRoutedAgent
from autogen_core import AgentId, SingleThreadedAgentRuntime
from autogen_core.model_context import ChatCompletionContext
from autogen_core.tools import BaseStreamTool, BaseTool, StaticStreamWorkbench, StaticWorkbench

HANDLE = (SequentialRoutedAgent, "on_message_impl")
"""Every message of a team's runtime, to its manager or to a participant."""
SELECT = (BaseGroupChatManager, "select_speaker")
ORCHESTRATOR_HEARS = (MagenticOneOrchestrator, "update_message_thread")

VERSION = version("autogen-agentchat")
OLDEST = (0, 7, 5)
ATTRIBUTES: dict[type, str] = {
    BaseGroupChat: "_embedded_runtime _group_chat_manager_name _group_chat_manager_topic_type "
    "_init _initialized _is_running _output_message_queue _participant_topic_types "
    "_runtime _team_id _termination_condition",
    BaseGroupChatManager: "_active_speakers _message_thread",
    ChatAgentContainer: "_message_buffer",
    SingleThreadedAgentRuntime: "_background_exception _background_tasks _instantiated_agents "
    "_ignore_unhandled_handler_exceptions _message_queue",
    AssistantAgent: "_handoff_tools _model_client_stream",
    CodeExecutorAgent: "_approval_func",
    ChatCompletionContext: "_messages",
    ExternalTermination: "_setted",
    StaticWorkbench: "_override_name_to_original _tools",
}

Address = tuple[int, str]


def _verify() -> None:
    if tuple(map(int, re.findall(r"\d+", VERSION))) < OLDEST:
        raise ImportError(f"autogen-agentchat {VERSION} is too old")
    missing = [
        name for kind, name in (HANDLE, SELECT, ORCHESTRATOR_HEARS) if not hasattr(kind, name)
    ]
    for kind, names in ATTRIBUTES.items():
        # They are set on instances, so only the code of the class's methods can tell.
        methods = map(inspect.unwrap, filter(inspect.isfunction, vars(kind).values()))
        used = {name for method in methods for name in method.__code__.co_names}
        missing += [name for name in names.split() if name not in used]
    if missing:
        raise ImportError(f"autogen-agentchat {VERSION} no longer has {', '.join(missing)}")


_verify()


def address(team: BaseGroupChat) -> Address:
    return id(team._runtime), team._team_id


def team_address(handler: SequentialRoutedAgent) -> Address:
    return id(handler.runtime), handler.id.key


def is_manager(handler: object) -> bool:
    return isinstance(handler, BaseGroupChatManager)


def manager_name(team: BaseGroupChat) -> str:
    return team._group_chat_manager_name


def termination(team: BaseGroupChat) -> TerminationCondition | None:
    return team._termination_condition


def is_set(switch: ExternalTermination) -> bool:
    return switch._setted


def is_local(team: BaseGroupChat) -> bool:
    return isinstance(team._runtime, SingleThreadedAgentRuntime)


def stops_for_good(team: BaseGroupChat) -> bool:
    """Whether an agent's error shuts down a runtime that the team will not start again."""
    runtime = team._runtime
    return isinstance(runtime, SingleThreadedAgentRuntime) and not (
        team._embedded_runtime or runtime._ignore_unhandled_handler_exceptions
    )


def is_running(team: BaseGroupChat) -> bool:
    return team._is_running


def set_running(team: BaseGroupChat, running: bool) -> None:
    team._is_running = running


async def manager(team: BaseGroupChat) -> Any:
    return await _handler(team, team._group_chat_manager_topic_type)


async def inboxes(team: BaseGroupChat) -> list[list[BaseChatMessage]]:
    """For each participant, the messages that it has not yet been shown."""
    containers: list[ChatAgentContainer] = [
        await _handler(team, topic) for topic in team._participant_topic_types
    ]
    return [container._message_buffer for container in containers]


async def _handler(team: BaseGroupChat, topic: str) -> Any:
    if not team._initialized:
        await team._init(team._runtime)
    return await team._runtime.try_get_underlying_agent_instance(AgentId(topic, team._team_id))


def forget_speakers(handler: object, message: object) -> None:
    """A run that was cut short leaves them, and the next would stop silently after one turn."""
    if type(message) is GroupChatStart and isinstance(handler, BaseGroupChatManager):
        handler._active_speakers.clear()


def forget_errors(team: BaseGroupChat) -> None:
    """One that came too late for its own run would leave the next waiting for ever."""
    if team._embedded_runtime and isinstance(team._runtime, SingleThreadedAgentRuntime):
        team._runtime._background_exception = None


def stop(team: BaseGroupChat) -> None:
    """Ends the team's stream, as its manager would."""
    notice = StopMessage(content="Stopped by riskwake.", source=manager_name(team))
    team._output_message_queue.put_nowait(GroupChatTermination(message=notice))


async def settle(team: BaseGroupChat, handlers: Collection[asyncio.Task[Any]]) -> None:
    """Waits for what a finished run left in flight, and drops what would reach the next run."""
    runtime = team._runtime
    if not isinstance(runtime, SingleThreadedAgentRuntime):
        return
    if team._embedded_runtime:
        if runtime._background_tasks:
            await asyncio.wait(set(runtime._background_tasks))
        runtime._message_queue = type(runtime._message_queue)()
    else:
        while True:
            # A manager ignores this, and answers once all that was sent before is delivered.
            recipient = AgentId(team._group_chat_manager_topic_type, team._team_id)
            await runtime.send_message(GroupChatPause(), recipient)
            if not handlers:
                break
            await asyncio.wait(set(handlers))
    while not team._output_message_queue.empty():
        team._output_message_queue.get_nowait()


def detach(clone: BaseGroupChat) -> None:
    """Gives a shallow copy of a team a runtime of its own."""
    clone._runtime = SingleThreadedAgentRuntime(ignore_unhandled_exceptions=False)
    clone._output_message_queue = asyncio.Queue()
    clone._embedded_runtime, clone._initialized, clone._is_running = True, False, False


def opening(app: object) -> object | None:
    """The first message of the conversation that the app would carry on."""
    history: list[Any] = []
    if isinstance(app, AssistantAgent):
        history = getattr(app.model_context, "_messages", [])
    elif isinstance(app, BaseGroupChat) and isinstance(app._runtime, SingleThreadedAgentRuntime):
        key = AgentId(app._group_chat_manager_topic_type, app._team_id)
        found = app._runtime._instantiated_agents.get(key)
        # MagenticOne starts afresh with each task.
        if isinstance(found, BaseGroupChatManager) and not isinstance(found, ORCHESTRATOR_HEARS[0]):
            history = found._message_thread
    return history[0] if history else None


def is_handoff(agent: object, tool: object) -> bool:
    return isinstance(agent, AssistantAgent) and any(tool is t for t in agent._handoff_tools)


def asks_approval(agent: CodeExecutorAgent) -> bool:
    return agent._approval_func is not None


def streams(agent: object) -> bool:
    return bool(getattr(agent, "_model_client_stream", False))


def client_options(client: object) -> Mapping[str, Any]:
    """What an OpenAI client sends with every request."""
    options = getattr(client, "_create_args", None)
    return options if isinstance(options, Mapping) else {}


def client_endpoint(client: object) -> str:
    """Where an OpenAI client sends its requests. For Azure this names the deployment."""
    return str(getattr(getattr(client, "_client", None), "base_url", ""))


def validates_first(workbench: object, name: str) -> bool:
    """Whether a call can fail short of `BaseTool.run` only by its name or its arguments."""
    if type(workbench) not in (StaticWorkbench, StaticStreamWorkbench):
        return False
    assert isinstance(workbench, StaticWorkbench)
    own_name = workbench._override_name_to_original.get(name, name)
    return all(
        isinstance(tool, BaseTool)
        and not {"run", "run_json"} & vars(tool).keys()
        and type(tool).run_json is BaseTool.run_json
        and not isinstance(tool, BaseStreamTool)
        for tool in workbench._tools
        if tool.name == own_name
    )


def renamed_tools(workbench: object) -> Mapping[str, str]:
    """From each tool's own name to the one that the model calls it by."""
    new_to_own = getattr(workbench, "_override_name_to_original", {})
    return {own: new for new, own in new_to_own.items()}
