"""What an app is made of, as its attributes tell."""

from collections.abc import Iterator
from typing import Any

from autogen_agentchat.agents import (
    AssistantAgent,
    BaseChatAgent,
    MessageFilterAgent,
    SocietyOfMindAgent,
)
from autogen_agentchat.base import ChatAgent, Team, TerminationCondition
from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.teams import BaseGroupChat

from riskwake_autogen import internals

_PLAIN_AGENTS = {k.__module__ for k in (AssistantAgent, MessageFilterAgent, SocietyOfMindAgent)}


def attributes(owner: object) -> dict[str, Any]:
    return getattr(owner, "__dict__", {})


def held(owner: object, kinds: type | tuple[type, ...]) -> Iterator[Any]:
    """The attributes of these kinds, and those in lists and dicts of them."""
    for value in attributes(owner).values():
        items = value.values() if isinstance(value, dict) else value
        if isinstance(value, kinds):
            yield value
        elif isinstance(value, list | tuple | dict) and isinstance(next(iter(items), None), kinds):
            yield from (item for item in items if isinstance(item, kinds))


def within(root: object, kinds: type | tuple[type, ...]) -> list[Any]:
    """The root, and all of these kinds that can be reached from it."""
    found: dict[int, object] = {}
    stack = [root]
    while stack:
        if id(part := stack.pop()) not in found:
            found[id(part)] = part
            stack.extend(held(part, kinds))
    return list(found.values())


def members(app: object) -> list[Any]:
    return within(app, (ChatAgent, Team))


def conditions(team: BaseGroupChat) -> list[TerminationCondition]:
    outermost = internals.termination(team)
    return [] if outermost is None else within(outermost, TerminationCondition)


def is_told_to_stop(member: object) -> bool:
    return isinstance(member, BaseGroupChat) and any(
        isinstance(switch, ExternalTermination) and internals.is_set(switch)
        for switch in conditions(member)
    )


def defined_in(kind: type, method: str, package: str) -> bool:
    return str(getattr(getattr(kind, method), "__module__", "")).startswith(package)


def is_autogens(owner: object) -> bool:
    return type(owner).__module__.startswith("autogen_")


def only_asks_and_calls(agent: ChatAgent) -> bool:
    """Whether a turn follows from its replies and results alone, and so can be resumed midway."""
    kind = type(agent)
    return {kind.on_messages.__module__, kind.on_messages_stream.__module__} <= _PLAIN_AGENTS


def acts_unseen(agent: ChatAgent) -> bool:
    """AutoGen's agents that drive a browser, or keep a thread on a provider's server."""
    methods = ("on_messages", "on_messages_stream")
    return any(defined_in(type(agent), method, "autogen_ext") for method in methods)


def saves_itself(agent: ChatAgent) -> bool:
    return not defined_in(type(agent), "save_state", "autogen_agentchat")


def is_custom_without_state(agent: object) -> bool:
    return (
        isinstance(agent, BaseChatAgent)
        and not isinstance(agent, AssistantAgent)
        and not defined_in(type(agent), "on_messages", "autogen_")
        and not saves_itself(agent)
    )


def obstacle(found: list[Any]) -> str | None:
    """Why the state of these agents and teams cannot be restored, if it cannot."""
    for member in found:
        if isinstance(member, BaseGroupChat):
            if not internals.is_local(member):
                return f"team {member.name} is on a distributed runtime"
        elif isinstance(member, Team):
            return f"team {member.name} is not a group chat"
    return None
