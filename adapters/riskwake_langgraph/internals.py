"""Every use of a private API of LangGraph or LangChain. Importing fails if one has moved."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph._internal import _constants
from langgraph._internal._config import ensure_config
from langgraph.channels import AnyValue, EphemeralValue, LastValue, UntrackedValue
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.types import TASKS
from langgraph.constants import TAG_HIDDEN
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel, _algo, _loop, _runner
from langgraph.pregel._checkpoint import empty_checkpoint
from langgraph.pregel._io import read_channels
from langgraph.types import PregelExecutableTask

from riskwake_langgraph.intercept import Hook, intercept

Graph = Pregel[Any, Any, Any, Any]

# LangGraph keeps keys with this prefix out of checkpoints and streams.
EXECUTION_KEY = "__pregel_riskwake"
SAVER_KEY = _constants.CONFIG_KEY_CHECKPOINTER
SENDS = TASKS
RETURN = _constants.RETURN
INTERRUPT = _constants.INTERRUPT
_OVERWRITTEN = (AnyValue, EphemeralValue, LastValue, UntrackedValue)

_OLDEST = (1, 3)
RELIED_ON: list[tuple[Any, str, list[str]]] = [
    (_runner, "run_with_retry", ["task"]),
    (_runner, "arun_with_retry", ["task"]),
    (_algo, "local_read", ["scratchpad", "channels"]),
    (_loop.SyncPregelLoop, "match_cached_writes", ["self"]),
    (_loop.AsyncPregelLoop, "amatch_cached_writes", ["self"]),
    (_loop.PregelLoop, "_suppress_interrupt", ["self", "exc_type", "exc_value"]),
    (_loop.PregelLoop, "put_writes", ["self", "task_id", "writes"]),
    (Pregel, "_resolve_checkpointer", ["self", "config"]),
    (BaseChatModel, "_generate_with_cache", ["self", "messages", "stop", "run_manager"]),
    (BaseChatModel, "_agenerate_with_cache", ["self", "messages", "stop", "run_manager"]),
    (BaseChatModel, "_should_stream", ["self", "async_api"]),
    (BaseChatModel, "_should_use_protocol_streaming", ["self", "async_api"]),
    (BaseChatModel, "_convert_input", ["self"]),
    (BaseTool, "_to_args_and_kwargs", ["self", "tool_input"]),
    (BaseTool, "_filter_injected_args", ["self", "tool_input"]),
]
"""Each function with its first parameters, which the tests check."""


def _refuse_other_versions() -> None:
    """Better that `watch` raises now than that a hook breaks the app later."""
    installed = version("langgraph")
    if tuple(map(int, re.findall(r"\d+", installed)[:2])) < _OLDEST:
        raise ImportError(f"langgraph {installed} is too old")
    for owner, name, _ in RELIED_ON:
        if not hasattr(owner, name):
            raise ImportError(f"{owner.__name__} has no {name}")


_refuse_other_versions()


def install(
    *,
    task: Hook,
    writes: Hook,
    cache: Hook,
    loop_exit: Hook,
    model: Hook,
    tool: Hook,
    validation: Hook,
) -> None:
    """The hooks are process-wide, and leave alone whatever is not part of a watched run."""
    for owner, names, hook in (
        (_runner, ("run_with_retry", "arun_with_retry"), task),
        (_loop.PregelLoop, ("put_writes",), writes),
        (_loop.SyncPregelLoop, ("match_cached_writes",), cache),
        (_loop.AsyncPregelLoop, ("amatch_cached_writes",), cache),
        (_loop.PregelLoop, ("_suppress_interrupt",), loop_exit),
        (BaseChatModel, ("_generate_with_cache", "_agenerate_with_cache"), model),
        (BaseTool, ("run", "arun"), tool),
        (BaseTool, ("_to_args_and_kwargs",), validation),
    ):
        for name in names:
            intercept(owner, name, hook)


class Task:
    """One run of a node, or one call of a functional `@task`."""

    def __init__(self, task: PregelExecutableTask) -> None:
        self._task = task
        metadata = task.config["metadata"]
        self.name, self.input, self.writes = task.name, task.input, task.writes
        self.id, self.triggers, self.path = task.id, task.triggers, task.path
        self.is_call = task.path[-1] is True
        self.configurable = task.config["configurable"]
        self.agent_name: str | None = metadata.get("lc_agent_name")
        self.superstep: int = metadata["langgraph_step"]
        self.namespace = str(self.configurable["checkpoint_ns"])
        self.scope: str = self.namespace.rpartition("|")[0]
        """The namespace of the graph invocation that it belongs to."""

    @property
    def handles_error_of(self) -> tuple[Any, ...] | None:
        """The path of the failed task, if this is its error handler."""
        return self.path[:-2] if "node_error_handler" in self.path[2:] else None

    @property
    def invocation(self) -> int:
        """Counts the graphs that one parent task has invoked."""
        last = self.scope.rpartition("|")[2]
        return int(last) if last.isdecimal() else 0

    @property
    def parent_namespace(self) -> str:
        return self.scope.rpartition("|")[0] if self.invocation else self.scope

    @property
    def root_checkpoint_id(self) -> str:
        return str(self.configurable["checkpoint_map"].get("", ""))

    @property
    def is_prebuilt(self) -> bool:
        """A `ToolNode`, or a node of a `create_agent`."""
        node = getattr(self._task.proc, "steps", [None])[0]
        origin = self._task.config["metadata"].get("ls_integration")
        return isinstance(node, ToolNode) or origin == "langchain_create_agent"

    @property
    def process_outputs(self) -> Callable[[Any], Any] | None:
        """From the node's `TracePolicy`."""
        return getattr(getattr(self._task.proc, "trace_policy", None), "process_outputs", None)

    def is_merged(self, key: str) -> bool:
        """Whether a write to this key of the state goes through a reducer."""
        _, channels, *_ = self.configurable[_constants.CONFIG_KEY_READ].args
        return key in channels and not isinstance(channels[key], _OVERWRITTEN)

    def tap_writer(self, tap: Callable[[Any], object]) -> None:
        """Shows `tap` each payload that the task sends to the `custom` stream."""
        runtime = self.configurable[_constants.CONFIG_KEY_RUNTIME]

        def write(payload: Any) -> None:
            tap(payload)
            runtime.stream_writer(payload)

        self.configurable[_constants.CONFIG_KEY_RUNTIME] = runtime.override(stream_writer=write)

    def hide(self) -> None:
        """Keeps its writes out of the `updates` stream."""
        self._task.config["tags"] = [*self._task.config.get("tags", ()), TAG_HIDDEN]


def node_names(part: object) -> list[str]:
    """The names that the tasks of a graph, a `create_agent` or a `@task` function go by."""
    if isinstance(part, Pregel):
        agent = ((part.config or {}).get("metadata") or {}).get("lc_agent_name")
        return [*part.nodes, agent] if agent else [*part.nodes]
    name = getattr(part, "__name__", None) if type(part).__name__ == "_TaskFunction" else None
    return [name] if name else []


@lru_cache(maxsize=1024)
def is_state(channel: str) -> bool:
    """As opposed to routing and bookkeeping."""
    return channel in (RETURN, "__root__", "__end__") or not channel.startswith(
        ("branch:", "join:", "__")
    )


class Loop:
    """One invocation of a graph."""

    def __init__(self, loop: _loop.PregelLoop) -> None:
        self._loop = loop
        self.configurable = loop.config["configurable"]

    def runs(self, graph: Graph) -> bool:
        return self._loop.nodes is graph.nodes

    @property
    def has_memory(self) -> bool:
        """A subgraph that keeps its state between calls has no task id in its namespace."""
        return ":" not in self.configurable["checkpoint_ns"]

    def output(self, graph: Graph) -> Any:
        return read_channels(self._loop.channels, graph.output_channels)

    def stand_in(self) -> Any:
        """For a look-up in the cache that leaves the real tasks unanswered."""
        tasks = list(self._loop.tasks.values())
        clones = {t.id: SimpleNamespace(id=t.id, cache_key=t.cache_key, writes=[]) for t in tasks}
        return SimpleNamespace(cache=self._loop.cache, tasks=clones)

    def save_deltas_whole(self) -> None:
        """With `durability="exit"` a `DeltaChannel` hangs its changes on the turn's first
        checkpoint, where those of a withdrawn execution would be read back too."""
        if self._loop.durability == "exit":
            self._loop._delta_channels_forced_snapshot.update(self._loop._delta_channel_names)

    @property
    def checkpoint_id(self) -> str:
        return self._loop.checkpoint["id"]


def checkpoint_like(saved: CheckpointTuple | None) -> tuple[Checkpoint, CheckpointMetadata]:
    """A new checkpoint with the same state as this one, or with none."""
    fresh = empty_checkpoint()
    if saved is None:
        return fresh, {"source": "fork", "step": -2, "parents": {}}
    return {**saved.checkpoint, "id": fresh["id"]}, {**saved.metadata, "source": "fork"}


def effective_config(graph: Graph, config: RunnableConfig | None) -> RunnableConfig:
    return ensure_config(graph.config, config)


def is_subgraph_call(config: RunnableConfig) -> bool:
    return _constants.CONFIG_KEY_TASK_ID in config["configurable"]


def saver_of(graph: Graph, config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    return None if graph.checkpointer is True else graph._resolve_checkpointer(config)


def continues(config: RunnableConfig, latest: CheckpointTuple) -> bool:
    """A call with the run id of the thread's head resumes it, whatever its input."""
    run_id = config["metadata"].get("run_id")
    return run_id is not None and run_id == latest.metadata.get("run_id")


def prompt_of(model: BaseChatModel, input: Any) -> Sequence[BaseMessage]:
    return model._convert_input(input).to_messages()


def will_stream(model: BaseChatModel, /, **call: Any) -> bool:
    """Whether someone would see the reply's tokens as they come."""
    return model._should_stream(async_api=True, **call) or streams_events(model, **call)


def streams_events(model: BaseChatModel, /, **call: Any) -> bool:
    """As under `stream_events(version="v3")`. The reply then has only its last chunk's logprobs."""
    return model._should_use_protocol_streaming(async_api=True, **call)


def streams_natively(model: BaseChatModel, /, *, is_async: bool, **call: Any) -> bool:
    """Otherwise `stream` just calls `invoke`."""
    return model._should_stream(async_api=is_async, **{**call, "stream": True})


def uses_responses_api(model: Any, kwargs: Mapping[str, Any]) -> bool:
    decide = getattr(type(model), "_use_responses_api", None)
    return decide is not None and decide(model, {**model._default_params, **kwargs})


def own_arguments(tool: BaseTool, tool_input: dict[str, Any]) -> dict[str, Any]:
    """Without the state, store and runtime that the framework injects."""
    return tool._filter_injected_args(tool_input)
