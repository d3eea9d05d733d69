"""What is kept of a graph's call for a late repair. The checkpointer has the rest."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import PendingWrite
from langgraph.types import Send

from riskwake.replay.copies import Copy
from riskwake.replay.late import HIDES, NotStorable, dumps, storable
from riskwake_langgraph import internals
from riskwake_langgraph.frames import Frame
from riskwake_langgraph.hidden import TracedUpdates
from riskwake_langgraph.invocation import Invocation
from riskwake_langgraph.naming import is_credential

storable(Send)
storable(BaseMessage)

_CONFIG = ("recursion_limit", "max_concurrency")
_OPTIONS = ("context", "interrupt_before", "interrupt_after", "durability")


class Head(NamedTuple):
    checkpoint_id: str
    pending_writes: list[PendingWrite] | None
    """As the call found them. It has added its own since."""


class ThreadRecord(NamedTuple):
    heads: dict[str | None, Head | None]
    left_at: str | None
    memories: list[str]


class GraphRecord(NamedTuple):
    root: Frame
    bounds: dict[str, str]
    input: Copy[Any] | None
    config: dict[str, Any]
    options: dict[str, Any]
    left_out: list[tuple[str | None, str]]
    """What `repair` must be given again: a key of `configurable`, or with None an option."""
    thread: ThreadRecord | None
    resuming: bool
    computed: set[str]


def record_of(of: Invocation, root: Frame, bounds: dict[str, str]) -> GraphRecord:
    if any(_hides(frame, of.hidden) for frame in root.walk()):
        raise NotStorable(HIDES)
    effective = internals.effective_config(of.graph, of.config)
    config, options = _own(effective, of.graph.config), {}
    left_out: list[tuple[str | None, str]] = []
    for key, value in list(config["configurable"].items()):
        if key.startswith("__") or is_credential(key) or not _can_store(value):
            left_out.append(("configurable", key))
            del config["configurable"][key]
    for key in of.options.keys() & _OPTIONS:
        if _can_store(of.options[key]):
            options[key] = of.options[key]
        else:
            left_out.append((None, key))
    thread = of.thread and ThreadRecord(
        {name: _head(saved.restore()) for name, saved in of.thread.heads.items()},
        of.thread.left_at,
        list(of.thread.memories),
    )
    return GraphRecord(
        root, bounds, of.original_input, config, options, left_out, thread, of.resuming, of.computed
    )


def _own(effective: Mapping[str, Any], bound: RunnableConfig | None) -> dict[str, Any]:
    """Without what LangGraph added, and what is bound to the graph in every process."""
    configurable = {
        key: value
        for key, value in effective["configurable"].items()
        if not key.startswith("__pregel")
        and value is not (bound or {}).get("configurable", {}).get(key)
    }
    return {key: effective[key] for key in _CONFIG if type(effective.get(key)) is int} | {
        "configurable": configurable
    }


def _head(saved: Any) -> Head | None:
    return saved and Head(saved.checkpoint["id"], saved.pending_writes)


def _hides(frame: Frame, hidden: Set[str]) -> bool:
    writes = frame.writes.restore() if frame.writes and (hidden or frame.process_outputs) else []
    traced = TracedUpdates(writes, frame.process_outputs, hidden)
    return any(
        internals.is_state(channel) and not _is_count(value) and traced.value(channel) is not value
        for channel, value in dict(writes).items()
    )


def _is_count(value: Any) -> bool:
    """Middleware hides its counters and flags, which are no secret."""
    if isinstance(value, dict):
        return all(map(_is_count, value.values()))
    return value is None or (isinstance(value, int) and value < 1000)


def _can_store(value: Any) -> bool:
    try:
        dumps(value, _refuse_credentials)
    except NotStorable:
        return False
    return True


def _refuse_credentials(value: Any) -> None:
    if isinstance(value, dict) and any(is_credential(str(key)) for key in value):
        raise NotStorable(HIDES)
