"""The watched graph: a real compiled graph, whose `stream` and `astream` all else goes through."""

import copy
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from riskwake.adapter import Watcher
from riskwake_langgraph import internals, models, tasks, tools
from riskwake_langgraph.execution import GraphExecution, Invocation, on_loop_exit
from riskwake_langgraph.internals import Graph
from riskwake_langgraph.messages import users_turn
from riskwake_langgraph.saver import address
from riskwake_langgraph.turn import current_turn


@functools.cache
def _install_hooks() -> None:
    internals.install(
        task=tasks.on_task,
        cache=tasks.on_cache_lookup,
        loop_exit=on_loop_exit,
        model=models.on_model,
        tool=tools.on_tool,
    )
    models.install_on_streams()


def watcher_of(graph: Graph) -> Watcher | None:
    return getattr(graph, "_riskwake_watcher", None)


def watched(graph: Graph, watcher: Watcher) -> Graph:
    _install_hooks()
    base: Any = type(graph).__base__ if watcher_of(graph) else type(graph)

    @functools.wraps(base.stream)
    def stream(self: Graph, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        own = functools.partial(base.stream, self)
        invocation = _invocation(self, watcher, own, input, config, options, is_async=False)
        if invocation is None:
            yield from own(input, config, **options)
            return
        yield from invocation.call.stream(GraphExecution(invocation))
        if invocation.handoff:
            raise invocation.handoff

    @functools.wraps(base.astream)
    async def astream(
        self: Graph, input: Any, config: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        own = functools.partial(base.astream, self)
        invocation = _invocation(self, watcher, own, input, config, options, is_async=True)
        if invocation is None:
            chunks = own(input, config, **options)
        else:
            chunks = invocation.call.astream(GraphExecution(invocation))
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        if invocation and invocation.handoff:
            raise invocation.handoff

    # The watcher lives on the class, since `with_config` rebuilds a graph from its attributes.
    members = {"stream": stream, "astream": astream, "_riskwake_watcher": watcher}
    clone = copy.copy(graph)
    clone.__class__ = type(base.__name__, (base,), {**members, "__module__": base.__module__})
    return clone


def _invocation(
    graph: Graph,
    watcher: Watcher,
    stream: Callable[..., Any],
    input: Any,
    config: RunnableConfig | None,
    options: dict[str, Any],
    *,
    is_async: bool,
) -> Invocation | None:
    """None where the call is part of another watched run, or is one that LangGraph will refuse."""
    if current_turn() is not None:
        return None
    with watcher.contained():
        effective = internals.effective_config(graph, config)
        if internals.EXECUTION_KEY in effective["configurable"]:
            return None
        nested = internals.is_subgraph_call(effective)
        saver = None if nested else internals.saver_of(graph, effective)
        thread_id = None if nested else effective["configurable"].get("thread_id")
        if saver and thread_id is None:
            return None
        resuming = saver is not None and (input is None or isinstance(input, Command))
        message = users_turn(input)
        task = str(message.text) if message else input
        return Invocation(
            call=watcher.open(input, task=task, thread_id=thread_id, resuming=resuming),
            graph=graph,
            stream=stream,
            is_async=is_async,
            input=input,
            config=config or {},
            options=options,
            saver=saver,
            thread=address({"configurable": {"thread_id": thread_id}}, None),
            resuming=resuming,
            nested=nested,
        )
    return None
