"""One call of a watched graph: what it was given, and the run that it begins or resumes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import ParentCommand
from langgraph.types import Command

from riskwake.adapter import Call, Watcher
from riskwake.recover.calling import Awaiting, Blocking
from riskwake.replay.copies import Copy
from riskwake_langgraph import events, internals
from riskwake_langgraph.events import EventRelay
from riskwake_langgraph.hidden import hidden_channels, masked_input
from riskwake_langgraph.internals import Graph
from riskwake_langgraph.messages import users_turn
from riskwake_langgraph.naming import names_of, with_run_id
from riskwake_langgraph.thread import Thread, address
from riskwake_langgraph.turn import current_turn


@dataclass(kw_only=True)
class Invocation:
    """What all the executions of one call share."""

    call: Call
    graph: Graph
    stream: Callable[..., Any]
    """The graph's own `stream` or `astream`, unbound."""
    is_async: bool
    input: Any
    config: RunnableConfig
    options: dict[str, Any]
    thread: Thread | None
    resuming: bool
    nested: bool
    hidden: set[str]
    holds: bool
    events: EventRelay | None
    original_input: Copy[Any] | None = None
    own_config: RunnableConfig = field(default_factory=RunnableConfig)
    """The caller's part of the config, for work that follows the call."""
    as_called: Copy[Any] | None = None
    """That, and the options that a late repair needs."""
    computed: set[str] = field(default_factory=set)
    """The nodes that have run in this call, as opposed to being answered from a cache."""
    handoff: ParentCommand | None = None
    """Control flow for an enclosing graph, which is no failure."""


async def invocation_of(
    graph: Graph,
    watcher: Watcher,
    stream: Callable[..., Any],
    input: Any,
    config: RunnableConfig | None,
    options: dict[str, Any],
    is_async: bool,
) -> Invocation | None:
    """None where the call is part of another watched run, or is one that LangGraph will refuse."""
    if outer := current_turn():
        outer.tracker.host(watcher.settings)
        return None
    with watcher.contained():
        effective = internals.effective_config(graph, config)
        execution = effective["configurable"].get(internals.EXECUTION_KEY)
        if execution and execution.tracker.recorder.active:
            execution.tracker.host(watcher.settings)
            return None
        nested = internals.is_subgraph_call(effective)
        saver = None if nested else internals.saver_of(graph, effective)
        thread_id = None if nested else effective["configurable"].get("thread_id")
        if saver and thread_id is None:
            return None
        root = {**effective["configurable"], "thread_id": thread_id, "checkpoint_ns": ""}
        thread = Thread(saver, address({"configurable": root}, None)) if saver else None
        config, hidden = with_run_id(config, effective), hidden_channels(graph)
        message = users_turn(shown := masked_input(input, hidden))
        begin = functools.partial(
            watcher.open,
            input,
            task=str(message.text) if message else shown,
            thread_id=thread_id,
            **names_of(effective, config["run_id"]),
        )
        resuming = thread is not None and (input is None or isinstance(input, Command))
        if thread is not None and resuming:
            pause = await thread.pause(is_async)
            resume = functools.partial(begin, resumes=pause.marks, wait=pause.likely)
            call = await (Awaiting() if is_async else Blocking()).offload(resume)
            if call.input is input:  # the run began in another process
                call.input = await thread.first_input(is_async) or input
        else:
            call = begin()
        return Invocation(
            call=call,
            graph=graph,
            stream=stream,
            is_async=is_async,
            input=input,
            config=config or {},
            options=options,
            thread=thread,
            resuming=resuming,
            nested=nested,
            hidden=hidden,
            holds=watcher.settings.holds and not nested,
            events=None if nested else effective["configurable"].get(events.KEY),
        )
    return None
