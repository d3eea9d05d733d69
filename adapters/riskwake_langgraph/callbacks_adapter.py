"""Watches a graph through public callbacks alone, where LangGraph's internals do not fit."""

import copy
import functools
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing
from importlib.metadata import version
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Command

from riskwake.adapter import Call, Examination, InputError, Journal, JournalExecution, Watcher
from riskwake.recover.calling import Awaiting, Blocking, complete
from riskwake_langgraph.callbacks import StepRecorder, handler
from riskwake_langgraph.hidden import hidden_channels, masked_input
from riskwake_langgraph.messages import users_turn
from riskwake_langgraph.naming import names_of
from riskwake_langgraph.thread import Thread, address

_MISSING = (
    "There is no recovery, no `candidates`, no asking for `signals`, and edges between nodes are "
    "inferred. LangGraph 1.3 has them all."
)
_END = object()


class CallbackAdapter:
    def __init__(self, misfit: str) -> None:
        self._limit = f"this LangGraph is only observed, through its callbacks ({misfit})"
        self._told = False

    def accepts(self, target: object) -> bool:
        return isinstance(target, Pregel)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        if watcher.settings.recover:
            raise InputError(f"`recover` needs LangGraph 1.3: {self._limit}")
        if not self._told:
            self._told = True
            logging.getLogger("riskwake").warning("%s. %s", self._limit, _MISSING)
        return _watched(target, watcher)

    def examine(self, target: Any) -> Examination:
        watcher = getattr(target, "_riskwake_watcher", None)
        return Examination(
            framework=f"langgraph {version('langgraph')}",
            tested=version("langgraph").startswith(("1.0.", "1.2.")),
            settings=watcher and watcher.settings,
            nodes=sorted(set(target.nodes) - {START}),
            obstacle=self._limit,
            notes=[_MISSING],
        )


def _watched(graph: Any, watcher: Watcher) -> Any:
    base: Any = type(graph).__base__ if hasattr(graph, "_riskwake_watcher") else type(graph)

    @functools.wraps(base.stream)
    def stream(self: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        execution = _Execution(self, base.stream, input, config, options, is_async=False)
        if call := complete(execution.open(watcher)):
            yield from call.stream(execution)
            execution.pass_on()
        else:
            yield from base.stream(self, input, config, **options)

    @functools.wraps(base.astream)
    async def astream(
        self: Any, input: Any, config: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        await watcher.ready()
        execution = _Execution(self, base.astream, input, config, options, is_async=True)
        call = await execution.open(watcher)
        chunks = call.astream(execution) if call else base.astream(self, input, config, **options)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        execution.pass_on()

    members = {"stream": stream, "astream": astream, "_riskwake_watcher": watcher}
    clone = copy.copy(graph)
    clone.__class__ = type(base.__name__, (base,), {**members, "__module__": base.__module__})
    return clone


class _Execution(JournalExecution):
    def __init__(
        self,
        graph: Any,
        stream: Callable[..., Any],
        input: Any,
        config: RunnableConfig | None,
        options: dict[str, Any],
        *,
        is_async: bool,
    ) -> None:
        super().__init__()
        self._graph, self._stream, self._input = graph, stream, input
        self._config, self._options, self._is_async = config, options, is_async
        self._thread: Thread | None = None
        self._control_flow: GraphBubbleUp | None = None

    async def open(self, watcher: Watcher) -> Call | None:
        """None where the call is part of another watched run, and after a fault of ours."""
        with watcher.contained():
            if (outer := handler.get()) and outer.recorder.active:
                outer.call.host(watcher.settings)
                return None
            graph, input = self._graph, self._input
            effective = merge_configs(graph.config, self._config)
            thread_id = effective.get("configurable", {}).get("thread_id")
            if thread_id is not None and isinstance(graph.checkpointer, BaseCheckpointSaver):
                self._thread = Thread(graph.checkpointer, address(effective, None))
            self._hidden = hidden_channels(graph)
            message = users_turn(shown := masked_input(input, self._hidden))
            begin = functools.partial(
                watcher.open,
                input,
                task=str(message.text) if message else shown,
                thread_id=thread_id,
                **names_of(effective, None),
            )
            if self._thread and (input is None or isinstance(input, Command)):
                pause = await self._thread.pause(self._is_async)
                resume = functools.partial(begin, resumes=pause.marks, wait=pause.likely)
                self._call = await (Awaiting() if self._is_async else Blocking()).offload(resume)
            else:
                self._call = begin()
            return self._call
        return None

    async def run(self, journal: Journal) -> AsyncGenerator[Any, None]:
        steps = StepRecorder(self._call, journal.recorder, self._hidden, self._input)
        chunks = self._stream(self._graph, self._input, self._config, **self._options)
        try:
            while True:
                with steps.listening():  # and not while the caller has a chunk
                    chunk = await anext(chunks, _END) if self._is_async else next(chunks, _END)
                if chunk is _END:
                    break
                yield chunk
        except GraphBubbleUp as signal:  # for an enclosing graph, and no failure
            self._control_flow, steps.interrupted = signal, isinstance(signal, GraphInterrupt)
        finally:
            await chunks.aclose() if self._is_async else chunks.close()
        self.output = steps.output
        with journal.recorder.observing():
            self.paused = steps.interrupted or await self._is_at_a_gate()
            if self.paused and self._thread and (saved := await self._thread.read(self._is_async)):
                self._call.mark_pause(saved.checkpoint["id"])

    def obstacle(self) -> str | None:
        return _MISSING

    def pass_on(self) -> None:
        if self._control_flow:
            raise self._control_flow

    async def _is_at_a_gate(self) -> bool:
        """No callback tells of `interrupt_before` and `interrupt_after`."""
        graph, options = self._graph, self._options
        gates = (*graph.interrupt_before_nodes, *graph.interrupt_after_nodes)
        asked = options.get("interrupt_before") or options.get("interrupt_after")
        if not (self._thread and (gates or asked)):
            return False
        where = self._thread.config
        return bool(
            (await graph.aget_state(where) if self._is_async else graph.get_state(where)).next
        )
