"""What LangGraph's metadata and state say, under whichever instrumentation."""

from collections.abc import Mapping
from typing import Any

from riskwake.formats.dialects import chat, logprobs, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.values import first, items, mapping

# What prebuilt agents call their own nodes. The agent is the node that holds them.
_INNER_NODES = frozenset({"agent", "model", "call_model", "tools"})
_NEWEST_MESSAGES = 4


def agent_of(metadata: Mapping[str, Any]) -> str | None:
    namespace = metadata.get("langgraph_checkpoint_ns")
    path = namespace.split("|") if isinstance(namespace, str) else []
    nodes: list[Any] = [part.partition(":")[0] for part in path] or [metadata.get("langgraph_node")]
    named = [node for node in nodes if isinstance(node, str) and node not in _INNER_NODES]
    return values.name(metadata.get("lc_agent_name") or (named or nodes)[-1])


def is_node(metadata: Mapping[str, Any], span_name: Any) -> bool:
    node = metadata.get("langgraph_node")
    return node is not None and node == span_name and node != "__start__"


def node_fields(update: Any) -> dict[str, Any]:
    """The fields of an Observation, from what a node returned."""
    messages = [chat.unwrapped(mapping(m)) or m for m in _messages(update)[-_NEWEST_MESSAGES:]]
    if messages:
        said = chat.output_fields([chat.turn(messages[-1])])
    else:
        content = values.text(update) if update else None
        said = {"content": content and content[: chat.MAX_INPUT_CHARACTERS]}
    return {"role": "node", "message": Message(**said), "relayed": _with_logprobs(messages)}


def request_in(state: Any) -> str | None:
    if messages := _messages(state):
        return chat.request_in(chat.turns(messages))
    texts = list(state.values()) if isinstance(state, dict) and len(state) == 1 else [state]
    return (values.text(texts[0] or None) or "")[: chat.MAX_INPUT_CHARACTERS] or None


def _messages(state: Any) -> list[Any]:
    state = mapping(state[0] if isinstance(state, list) and state else state)
    return items(mapping(first(state, "update") or state).get("messages"))


def _with_logprobs(messages: list[Any]) -> tuple[Message, ...]:
    """OpenLLMetry leaves logprobs out of the model's span, but they survive in the state."""
    found = ((m, logprobs.signals_in(mapping(m).get("response_metadata"))) for m in messages)
    return tuple(Message(content=chat.turn(m).text, signals=each) for m, each in found if each)
