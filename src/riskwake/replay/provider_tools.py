"""What a provider does by itself during a model call: the tools it runs, the history it keeps.

Such a tool is called inside the request, where no hook can ask first. So a request that offers
one counts as a call of it, unless it is known to change nothing.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from riskwake.replay.chat_request import ChatRequest

REMOTE_MCP, CONTAINER, HOSTED_AGENT = "remote_mcp", "code_container", "hosted_agent"
CONVERSATION = "provider_conversation"

# The app runs these, and its own tool calls are guarded.
_RUN_BY_THE_APP = re.compile(
    r"function|function_declarations|tool_spec|cache_point|object|custom|namespace|apply_patch"
    r"|local_shell|computer.*|browser_toolset|bash|text_editor|memory|wait"
)
_ONLY_READS = re.compile(
    r"(\w+_)?search(_preview|_retrieval)?|tool_search_tool_\w+|web_fetch|url_context|retrieval"
    r"|google_maps|nova_grounding|document_library|image_generation|video_read|clock|advisor"
    r"|programmatic_tool_calling"
)
_RUNS_CODE = re.compile(r"(nova_)?code_interpreter|code_execution|shell")
_VERSION = re.compile(r"_\d{4}_?\d\d_?\d\d$")
_CHAINS = ("previous_response_id", "previous_interaction_id")


def effects_of(chat: ChatRequest[Any, Any]) -> list[str]:
    """The names under which `Recovery(tools=...)` knows what this request may change."""
    options = chat.options
    found = [
        _effect(chat, _VERSION.sub("", kind), tool)
        for tool in map(_as_mapping, offered_tools(chat))
        for kind in _kinds(tool)
    ]
    if options.get("mcp_servers"):
        found.append(REMOTE_MCP)
    if "use_interactions_api" in options and (options.get("agent") or options.get("environment")):
        found.append(HOSTED_AGENT)
    if has_conversation(chat):
        found.append(CONVERSATION)
    return list(dict.fromkeys(filter(None, found)))


def offered_tools(chat: ChatRequest[Any, Any]) -> list[Any]:
    tools = chat.options.get("tools")
    return list(tools) if isinstance(tools, list | tuple) else []


def has_conversation(chat: ChatRequest[Any, Any]) -> bool:
    """The provider appends each request and reply to it, and no rollback can take them out."""
    return chat.responses_api and bool(chat.options.get("conversation"))


def is_chained(chat: ChatRequest[Any, Any]) -> bool:
    """Each request names the reply that it continues, so a withdrawn one is simply left behind."""
    return any(chat.options.get(key) or chat.options.get(f"use_{key}") for key in _CHAINS)


def stores_prompt(chat: ChatRequest[Any, Any]) -> bool:
    """Whether later turns may read the provider's copy of these messages, and not the app's.

    A first turn cannot show whether the app will chain the next one to it.
    """
    may_begin_chain = chat.responses_api and chat.options.get("store") is not False
    return is_chained(chat) or has_conversation(chat) or (may_begin_chain and not chat.has_history)


def _as_mapping(tool: Any) -> Mapping[str, Any]:
    if isinstance(tool, BaseModel) and not hasattr(tool, "name"):  # Gemini's `Tool`
        return vars(tool)
    return tool if isinstance(tool, Mapping) else {}


def _kinds(tool: Mapping[str, Any]) -> Iterator[str]:
    """OpenAI and Anthropic give a `type`; Gemini and Bedrock use the kind as a key."""
    if tool.get("type"):
        yield str(tool["type"])
    elif "systemTool" in tool:
        yield str(tool["systemTool"].get("name"))
    elif not ("name" in tool or "title" in tool):
        yield from (to_snake(key) for key, value in tool.items() if value not in (None, []))


def _effect(chat: ChatRequest[Any, Any], kind: str, tool: Mapping[str, Any]) -> str | None:
    if kind.startswith("mcp"):
        return REMOTE_MCP
    if _RUNS_CODE.fullmatch(kind):
        return CONTAINER if _outlasts_the_call(chat, tool) else None
    return None if _RUN_BY_THE_APP.fullmatch(kind) or _ONLY_READS.fullmatch(kind) else kind


def _outlasts_the_call(chat: ChatRequest[Any, Any], tool: Mapping[str, Any]) -> bool:
    """Code changes nothing if it runs in a new sandbox that has no network."""
    options = chat.options
    container = tool.get("container") or tool.get("environment") or options.get("container") or {}
    if not isinstance(container, Mapping) or container.get("id") or container.get("container_id"):
        return True
    if _as_mapping(container.get("network_policy")).get("type") not in (None, "disabled"):
        return True
    reused = container.get("type") in ("auto", "container_auto") or options.get(
        "reuse_last_container"
    )
    return bool(reused) and (chat.has_history or any(map(options.get, _CHAINS)))
