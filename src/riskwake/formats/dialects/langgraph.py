"""What LangGraph's metadata and state say, under whichever instrumentation."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from riskwake.formats.dialects import calls, chat, logprobs, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.values import first, items, mapping

# What prebuilt agents call their own nodes. The agent is the node that holds them.
_INNER_NODES = frozenset({"agent", "model", "call_model", "model_request", "tools"})
_MIDDLEWARE = (".before_agent", ".before_model", ".after_model", ".after_agent", "_model_hook")
_RUNNABLE = re.compile(r"Runnable[A-Z]|Parser$|PromptTemplate$|scratchpad")
_QUESTIONS = ("input", "question", "query", "task", "prompt", "user_input", "message")
_NEWEST_MESSAGES = 4


def agent_of(metadata: Mapping[str, Any]) -> str | None:
    namespace = metadata.get("langgraph_checkpoint_ns")
    path = namespace.split("|") if isinstance(namespace, str) else []
    nodes: list[Any] = [part.partition(":")[0] for part in path] or [metadata.get("langgraph_node")]
    named = [node for node in nodes if isinstance(node, str) and not _is_inner(node)]
    return values.name(metadata.get("lc_agent_name") or (named or nodes)[-1])


def is_node(metadata: Mapping[str, Any], span_name: Any) -> bool:
    node = metadata.get("langgraph_node")
    return node is not None and node == span_name and node != "__start__"


def is_runnable(span_name: str) -> bool:
    """Whether it is one of the pieces that LangChain's chains are joined from."""
    return bool(_RUNNABLE.search(span_name))


def node_fields(name: str, given: Any, update: Any) -> dict[str, Any]:
    """The fields of an Observation, from what a node was given and what it returned."""
    state = _state(update)
    messages = items(mapping(state).get("messages"))
    fields: dict[str, Any] = {"role": "node", "message": Message()}
    if messages and not _is_old(messages[-1], given):
        newest = takewhile(lambda m: _is_result(m) and not _is_old(m, given), reversed(messages))
        if results := list(newest):
            return fields | {"relayed": calls.results_in(chat.turns(results[::-1]))}
        said = chat.turns(messages[-1])[-1:]
        if said and not said[0].unread and not name.endswith(_MIDDLEWARE[:2]):
            fields["message"] = Message(**calls.output_fields(said[0]))
        return fields | {"relayed": _with_logprobs(messages[-_NEWEST_MESSAGES:])}
    if isinstance(state, dict):
        before = mapping(values.payload(given))
        state = {
            key: value
            for key, value in state.items()
            if key != "messages" and value not in (None, "", [], {}) and value != before.get(key)
        }
    if state and not name.endswith(_MIDDLEWARE):
        content = values.text(state)
        fields["message"] = Message(content=content and content[: calls.MAX_INPUT_CHARACTERS])
    return fields


def request_in(given: Any) -> str | None:
    """What a graph, a chain or a function was asked."""
    state = _state(values.arguments(values.payload(given)))
    if isinstance(state, dict) and not state.get("messages") and not chat.is_message(state):
        single = list(state.values()) if len(state) == 1 else [state]
        state = first(state, *_QUESTIONS) or single[0]
    messages = mapping(state).get("messages") or state
    if mapping(state).get("messages") or any(map(chat.is_message, items(messages))):
        turns = chat.turns(items(messages)[-calls.MAX_PROMPT_MESSAGES :])
        return calls.request_in([turn._replace(role=turn.role or "user") for turn in turns])
    return (values.text(state or None) or "")[: calls.MAX_INPUT_CHARACTERS] or None


def _is_inner(node: str) -> bool:
    return node in _INNER_NODES or node.endswith(_MIDDLEWARE)


def _state(update: Any) -> Any:
    """A node may return Commands, which hold its update."""
    command = mapping(update[0] if isinstance(update, list) and update else update)
    return command.get("update") if command.keys() & {"goto", "graph"} else update


def _is_old(message: Any, given: Any) -> bool:
    """A node may hand back the state that it got."""
    known_as = chat.unwrapped(mapping(message)).get("id")
    return (
        isinstance(known_as, str) and len(known_as) > 8 and known_as in (values.text(given) or "")
    )


def _is_result(message: Any) -> bool:
    return any(turn.role == "tool" for turn in chat.turns(message))


def _with_logprobs(messages: list[Any]) -> tuple[Message, ...]:
    """OpenLLMetry leaves logprobs out of the model's span, but they survive in the state."""
    return tuple(
        Message(content=turn.text, signals=signals)
        for message in messages
        if (
            signals := logprobs.signals_in(
                chat.unwrapped(mapping(message)).get("response_metadata")
            )
        )
        for turn in chat.turns(message)
    )
