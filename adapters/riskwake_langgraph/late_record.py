"""What is kept of a graph's call for a late repair. The checkpointer has the rest."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple, cast

from langchain_core.messages import BaseMessage
from langchain_core.messages.base import TextAccessor
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import PendingWrite
from langgraph.types import Command, Send

from riskwake.replay.copies import Copy
from riskwake.replay.late import HIDES, NotStorable, dumps, storable
from riskwake.replay.state_copy import StateCopy
from riskwake_langgraph import internals
from riskwake_langgraph.frames import Frame
from riskwake_langgraph.hidden import TracedUpdates
from riskwake_langgraph.invocation import Invocation
from riskwake_langgraph.naming import is_credential

storable(Send)
storable(BaseMessage)
storable(TextAccessor)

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


def own_config(effective: Mapping[str, Any], bound: RunnableConfig | None) -> RunnableConfig:
    """Without what LangGraph added, and what is bound to the graph in every process."""
    configurable = {
        key: value
        for key, value in effective["configurable"].items()
        if not str(key).startswith("__pregel")
        and value is not (bound or {}).get("configurable", {}).get(key)
    }
    limits = {key: effective[key] for key in _CONFIG if type(effective.get(key)) is int}
    return cast(RunnableConfig, {"configurable": configurable, **limits})


def as_called(config: RunnableConfig, options: Mapping[str, Any]) -> Copy[Any]:
    return StateCopy({"config": config} | {key: options[key] for key in options.keys() & _OPTIONS})


def record_of(of: Invocation, root: Frame, bounds: dict[str, str]) -> GraphRecord:
    assert of.as_called is not None
    assert of.original_input is not None
    input = of.original_input.restore()
    given = input.update if isinstance(input, Command) else input
    is_hidden = isinstance(given, Mapping) and not of.hidden.isdisjoint(given)
    if is_hidden or any(_hides(frame, of.hidden) for frame in root.walk()):
        raise NotStorable(HIDES)
    options = of.as_called.restore()
    config = options.pop("config")
    left_out: list[tuple[str | None, str]] = [
        *(("configurable", k) for k, v in config["configurable"].items() if not _can_keep(k, v)),
        *((None, key) for key, value in options.items() if not _can_keep(key, value)),
    ]
    config = config | {"configurable": dict(config["configurable"])}
    for within, key in left_out:
        del (config[within] if within else options)[key]
    thread = None
    if of.thread is not None:
        heads = {name: _head(saved.restore()) for name, saved in of.thread.heads.items()}
        thread = ThreadRecord(heads, of.thread.left_at, list(of.thread.memories))
    return GraphRecord(
        root, bounds, of.original_input, config, options, left_out, thread, of.resuming, of.computed
    )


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


def _can_keep(key: str, value: Any) -> bool:
    try:
        dumps({key: value}, _refuse_credentials)
    except NotStorable:
        return False
    return not str(key).startswith("__")


def _refuse_credentials(value: Any) -> None:
    names = value if isinstance(value, dict) else getattr(type(value), "__slots__", ())
    if any(is_credential(str(name)) for name in names):
        raise NotStorable(HIDES)
