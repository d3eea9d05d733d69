"""One execution of a graph.

A rollback makes the same call again, against the thread as it was before the call, and answers
each kept task with the writes that it made the first time.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import Command

from riskwake.adapter import Barrier, Edge, Recorder
from riskwake.replay.copies import USED_UP, Copy, is_used_up_by_reading
from riskwake.replay.late import MOVED_ON
from riskwake.replay.state_copy import StateCopy
from riskwake.replay.tool_call import must_save
from riskwake_langgraph import internals
from riskwake_langgraph.background import in_background
from riskwake_langgraph.chunks import ChunkFormat
from riskwake_langgraph.frames import Frame
from riskwake_langgraph.hidden import masked_input
from riskwake_langgraph.intercept import Interception
from riskwake_langgraph.internals import EXECUTION_KEY, SAVER_KEY, Loop, Task
from riskwake_langgraph.invocation import Invocation
from riskwake_langgraph.late_record import GraphRecord, as_called, own_config, record_of
from riskwake_langgraph.messages import as_messages, users_turn
from riskwake_langgraph.relay import Relay, Withdrawn
from riskwake_langgraph.saver import RewoundSaver
from riskwake_langgraph.thread import address, namespace_of
from riskwake_langgraph.tracker import TaskTracker


class GraphExecution:
    tracker: TaskTracker

    def __init__(
        self,
        invocation: Invocation,
        root: Frame | None = None,
        bounds: dict[str, str] | None = None,
        relay: Relay | None = None,
        *,
        background: bool = False,
    ) -> None:
        self.output: Any = None
        self.paused = False
        self.replayable = True
        self._of, self._background = invocation, background
        self._graph, self._is_first = invocation.graph, root is None
        self._root, self._bounds = root or Frame(), bounds or {}
        self._input = invocation.input
        self._rewound: RewoundSaver | None = None
        self._lock, self._number = threading.RLock(), 0
        if not self._is_first:
            assert invocation.original_input is not None
            self._input = invocation.original_input.restore()
        default_mode = "values" if invocation.nested else invocation.graph.stream_mode
        format = ChunkFormat(default_mode, invocation.options)
        self._relay = relay or Relay(format, invocation.holds, invocation.events)

    async def stream(self, recorder: Recorder) -> AsyncGenerator[Any, None]:
        of, relay = self._of, self._relay
        recovers = recorder.recovers and not of.nested
        if self._is_first:
            with recorder.observing():
                self._record_input(recorder)
                if recovers:
                    await self._remember_start(recorder)
        elif of.thread:
            has_acted = partial(must_save, recorder)
            self._rewound = RewoundSaver(of.thread, recorder.number, self._bounds, has_acted)
        self.tracker = TaskTracker(
            recorder, self._root, of.call.host, of.computed, keeps_writes=recovers, hidden=of.hidden
        )
        self._lock, self._number = self.tracker.lock, recorder.number
        if recovers:
            relay.start(recorder.number)
        if self._background:
            self._graph = in_background(of.graph, recorder)
        chunks = of.stream(self._graph, self._input, self._config(recorder), **of.options)
        try:
            if of.is_async:
                async with aclosing(chunks):
                    async for chunk in chunks:
                        if not recovers or relay.passes(chunk):
                            yield chunk
            else:
                with closing(chunks):
                    for chunk in chunks:
                        if not recovers or relay.passes(chunk):
                            yield chunk
        except ParentCommand as handoff:
            of.handoff = handoff
        except GraphBubbleUp:
            self.paused = True
            raise
        finally:
            self.tracker.over = True

    def beginning(self, task: Task, frame: Frame) -> None:
        frame.process_outputs = task.process_outputs
        if self.tracker.keeps_writes:
            with self.tracker.lock:
                self._relay.begin(task, frame)

    def exiting(self, loop: Loop, error: BaseException | None) -> None:
        thread = self._of.thread
        if loop.runs(self._graph):
            self.paused = isinstance(error, GraphInterrupt)
            self.output = loop.output(self._graph)
            if self._is_first and thread:
                thread.left_at = loop.checkpoint_id
            if not self._background:
                self._of.call.mark_pause(loop.checkpoint_id)
        elif thread and loop.has_memory:
            memory = address({"configurable": loop.configurable}, None)
            namespace = namespace_of(memory)
            if not self._background:
                thread.memories[namespace] = memory
            for child in () if self._is_first else list(self._root.children):
                child.unsaved |= child.replay is None and child.name == namespace.partition("|")[0]

    def reach(self, step_ids: Collection[str]) -> set[str]:
        targets = set(step_ids)
        # A step that no task made, such as the user's turn, precedes them all.
        outside = targets - self._root.steps_within
        return outside | self._root.reach(targets | self._root.steps_within if outside else targets)

    def barriers(self) -> Sequence[Barrier]:
        return [
            Barrier(step_id=step, name=frame.name, reason=f"{frame.name} was resumed with approval")
            for frame in self._approved()
            for step in frame.steps_within
        ]

    def obstacle(self) -> str | None:
        if self._of.nested:
            return "it runs as a subgraph; watch the outermost graph to roll back"
        if any(isinstance(frame.error, GraphInterrupt) for frame in self._root.children):
            return "one branch failed while another was waiting for a person"
        if any(not frame.replayable for frame in self._approved()):
            return "the resumed node would have to run again, and that needs a new approval"
        # LangGraph itself gives the input's messages ids, so its first writes are the reference.
        written = (frame.writes for frame in self._root.children if frame.name == START)
        if (input := next(written, None) or self._of.original_input) and not input.faithful:
            return "its input is too large to copy, and was changed in place"
        return None

    async def interference(self) -> str | None:
        thread = self._of.thread
        if thread and not self._background and await thread.has_moved(self._of.is_async):
            return MOVED_ON
        return None

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        with self._lock:
            root = self._root.reopened(set(redo))
            if not background:
                self._root.spare(root)
        root.heads = root.tails = self._root.heads
        kept = {child.key for child in root.children if child.replay is not None}
        bounds = dict(self._bounds)
        for child in self._root.children:
            if child.key not in kept:
                earlier = bounds.get(child.name, child.checkpoint_id)
                bounds[child.name] = min(child.checkpoint_id, earlier)
        return type(self)(
            self._of,
            root,
            bounds,
            self._relay.following(background=background),
            background=background,
        )

    def withdrawal(self) -> Iterable[Any]:
        if self._relay.holds:
            return ()
        thread, lost = self._of.thread, []
        head = thread and thread.heads[None].restore()
        # A node may hand back the whole history, which is not its to withdraw.
        earlier = _message_ids(head.checkpoint["channel_values"].items() if head else ())
        seen = {message_id for ids in earlier.values() for message_id in ids}
        for child in self._root.children:
            written = _message_ids(child.writes.restore() if child.writes else ())
            new = {
                key: own
                for key, ids in written.items()
                if (own := [i for i in ids if i not in seen])
            }
            seen.update(*new.values())
            if not child.kept and child.name != START:
                kept = [frame for frame in child.walk() if frame.kept]
                writes = (write for each in kept if each.writes for write in each.writes.restore())
                ids = {i for ids in _message_ids(writes).values() for i in ids}
                lost.append(Withdrawn(child, new, kept, ids))
        return self._relay.withdraw(lost)

    async def adopt(self) -> Iterable[Any]:
        of = self._of
        if of.thread and of.thread.written_by > self._number:
            raise RuntimeError("a later re-run has been saved to the thread")
        if self._rewound is not None:
            commit = self._rewound.commit(of.is_async)
            await (asyncio.shield(commit) if of.is_async else commit)
        return self._relay.conclude(self.output)

    def record(self) -> GraphRecord:
        return record_of(self._of, self._root, self._bounds)

    def _approved(self) -> list[Frame]:
        return [frame for frame in self._root.children if self._of.resuming and frame.wave == 1]

    def _record_input(self, recorder: Recorder) -> None:
        input = masked_input(self._input, self._of.hidden)
        earlier = [Edge(parent=step.id, evidence="control") for step in recorder.steps[-1:]]
        if isinstance(input, Command) and input.resume is not None:
            recorder.record(recorder.draft("user", input.resume, kind="user", edges=earlier))
        elif message := users_turn(input):
            recorder.record(recorder.draft("user", str(message.text), kind="user"))
        self._root.heads = self._root.tails = tuple(step.id for step in recorder.steps[-1:])

    async def _remember_start(self, recorder: Recorder) -> None:
        of = self._of
        of.original_input = StateCopy(of.input)
        effective = internals.effective_config(of.graph, of.config)
        own = [v for k, v in effective["configurable"].items() if not str(k).startswith("__")]
        if not of.original_input.faithful or is_used_up_by_reading(
            [own, of.options.get("context")]
        ):
            recorder.unsound = USED_UP
        # Now, since the caller may change its config for the next call, or have inherited it.
        of.own_config = own_config(effective, of.graph.config)
        if recorder.settings.recover and recorder.settings.recover.late:
            of.as_called = as_called(of.own_config, of.options)
        if (thread := of.thread) is None:
            return
        latest = await thread.read(of.is_async)
        thread.heads[None] = Copy(latest)
        if named := effective["configurable"].get("checkpoint_id"):
            thread.heads[named] = Copy(await thread.read(of.is_async, named))
        if latest and not of.resuming and internals.continues(effective, latest):
            recorder.unsound = "the run began elsewhere, and its tool calls are unknown"
        if of.resuming and latest and (spent := latest.metadata.get("riskwake_spent")):
            recorder.presume(str(spent))

    def _config(self, recorder: Recorder) -> RunnableConfig:
        config = self._of.config.copy()
        if self._background:
            config.update(self._of.own_config)
        config["configurable"] = {**config.get("configurable", {}), EXECUTION_KEY: self}
        if self._rewound is not None:
            config["configurable"][SAVER_KEY] = self._rewound
        if not self._is_first:
            config.pop("run_id", None)  # a tracer has closed that run already
        if self._background:
            config.pop("callbacks", None)
        marks: dict[str, Any] = {"riskwake_attempt": recorder.number} if recorder.number else {}
        if spent := recorder.spent():
            # In the checkpoint, so that whichever process resumes a paused re-run is bound too.
            marks["riskwake_spent"] = spent
        if marks:
            config["metadata"] = {**(config.get("metadata") or {}), **marks}
        return config


def _message_ids(values: Iterable[tuple[str, Any]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for channel, value in values:
        found.setdefault(channel, []).extend(m.id for m in as_messages(channel, value) if m.id)
    return found


def on_loop_exit(loop: Any, *args: Any) -> Interception | None:
    execution = Loop(loop).configurable.get(EXECUTION_KEY)
    return execution and _exit(execution, loop, args)


def _exit(execution: GraphExecution, loop: Any, args: tuple[Any, ...]) -> Interception:
    recorder = execution.tracker.recorder
    if recorder.number:
        with recorder.observing():
            Loop(loop).save_deltas_whole()
    result = yield (loop, *args), {}
    with recorder.observing():
        execution.exiting(Loop(loop), args[1])
    return result
