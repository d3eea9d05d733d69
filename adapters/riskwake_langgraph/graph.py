"""The watched graph: a real compiled graph, whose `stream` and `astream` all else goes through."""

import copy
import functools
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from riskwake.adapter import Watcher
from riskwake.recover.calling import Awaiting, Blocking, Caller, complete
from riskwake_langgraph import (
    events,
    internals,
    late,
    model_streams,
    models,
    spending,
    tasks,
    tools,
)
from riskwake_langgraph.events import EventRelay
from riskwake_langgraph.execution import GraphExecution, on_loop_exit
from riskwake_langgraph.internals import Graph
from riskwake_langgraph.invocation import Invocation, invocation_of

_installing = threading.Lock()


@functools.cache
def _install_hooks() -> None:
    internals.install(
        task=tasks.on_task,
        writes=tasks.on_writes,
        cache=tasks.on_cache_lookup,
        loop_exit=on_loop_exit,
        model=models.on_model,
        tool=tools.on_tool,
        validation=tools.on_validation,
    )
    model_streams.install()
    spending.install()


def watcher_of(graph: Graph) -> Watcher | None:
    return getattr(graph, "_riskwake_watcher", None)


def watched(graph: Graph, watcher: Watcher) -> Graph:
    with _installing:
        _install_hooks()
    base: Any = type(graph).__base__ if watcher_of(graph) else type(graph)

    async def begin(
        caller: Caller, graph: Graph, own: Any, input: Any, config: Any, options: dict[str, Any]
    ) -> tuple[Invocation, GraphExecution] | tuple[None, None]:
        if repair := late.asked_for(config):
            return await late.reopened(
                repair, caller, graph=graph, stream=own, input=input, config=config, options=options
            )
        is_async = isinstance(caller, Awaiting)
        invocation = await invocation_of(graph, watcher, own, input, config, options, is_async)
        return (invocation, GraphExecution(invocation)) if invocation else (None, None)

    @functools.wraps(base.stream)
    def stream(self: Graph, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        own = base.stream
        invocation, execution = complete(begin(Blocking(), self, own, input, config, options))
        if invocation is None or execution is None:
            yield from own(self, input, config, **options)
            return
        yield from invocation.call.stream(execution)
        if invocation.handoff:
            raise invocation.handoff

    @functools.wraps(base.astream)
    async def astream(
        self: Graph, input: Any, config: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        own = base.astream
        await watcher.ready()
        invocation, execution = await begin(Awaiting(), self, own, input, config, options)
        if invocation is None or execution is None:
            chunks = own(self, input, config, **options)
        else:
            chunks = invocation.call.astream(execution)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        if invocation and invocation.handoff:
            raise invocation.handoff

    @functools.wraps(base.astream_events)
    def astream_events(self: Graph, input: Any, config: Any = None, **options: Any) -> Any:
        if watcher.settings.recover is None or options.get("version") == "v3":
            return base.astream_events(self, input, config, **options)
        relay, config = EventRelay(watcher.settings.holds), config or {}
        config = {**config, "configurable": {**config.get("configurable", {}), events.KEY: relay}}
        return relay.relay(base.astream_events(self, input, config, **options))

    # The watcher lives on the class, since `with_config` rebuilds a graph from its attributes.
    members = {
        "stream": stream,
        "astream": astream,
        "astream_events": astream_events,
        "_riskwake_watcher": watcher,
    }
    clone = copy.copy(graph)
    clone.__class__ = type(base.__name__, (base,), {**members, "__module__": base.__module__})
    return clone
