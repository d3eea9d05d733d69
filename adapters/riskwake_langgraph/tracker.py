"""Places each task of one execution in the tree of frames, and finds what triggered it."""

import threading
from collections.abc import Callable, Hashable, Iterator, Set
from itertools import filterfalse
from typing import Any

from langgraph.types import Send

from riskwake.adapter import Recorder
from riskwake_langgraph.frames import Frame, Writes
from riskwake_langgraph.guard import key_of
from riskwake_langgraph.internals import RETURN, SENDS, Task, is_state
from riskwake_langgraph.provenance import Provenance


class TaskTracker:
    def __init__(
        self,
        recorder: Recorder,
        root: Frame,
        host: Callable[[Any], None],
        computed: set[str],
        *,
        keeps_writes: bool,
        hidden: Set[str] = frozenset(),
    ) -> None:
        self.hidden = hidden
        """The channels whose values are not to be recorded."""
        self.host = host
        """Takes the settings of a watched graph that runs inside this one."""
        self.recorder, self.root, self.keeps_writes = recorder, root, keeps_writes
        self.provenance = Provenance(recorder.steps)
        self.lock = threading.RLock()
        self.unsaved: dict[str, Frame] = {}
        """Finished tasks by id, until LangGraph has given their messages ids."""
        self.over = False
        """The stream has ended. A task that ends later may leave no step, so it is never kept."""
        self.computed = computed
        self.cache_hits: set[str] = set()
        """The ids of the tasks that a re-run runs although a cache could answer them."""
        self.by_namespace: dict[str, Frame] = {}
        self._running: set[Frame] = set()
        self._reported: list[BaseException] = []
        self._calls_finished = 0

    @property
    def matters(self) -> bool:
        """Work that outlives its call is left alone, unless a rollback withdrew it."""
        return self.recorder.active or self.recorder.ended is not None

    def is_news(self, error: BaseException) -> bool:
        """An error is one step, however many tasks it passes through."""
        if any(error is seen for seen in self._reported):
            return False
        self._reported.append(error)
        return True

    def begin(self, task: Task, parent: Frame, *, bound: bool) -> Frame:
        """The task's frame. If it has a `replay`, the task need not run. Raises AttemptEnded."""
        with self.lock:
            self.recorder.proceed(quiet=self._running <= set(parent.lineage()))
            with self.recorder.observing():
                frame = self._frame_of(task, parent, bound)
                self._running.add(frame)
                return frame
            return Frame()

    def end(self, task: Task, frame: Frame, writes: Writes) -> None:
        with self.lock:
            self._running.discard(frame)
            frame.input = None
            self.by_namespace.pop(task.namespace, None)
            self._calls_finished += task.is_call
            if (parent := frame.parent) is None:
                return
            parent.advance(frame.heads, frame.tails)
            triggers = parent.triggers
            for channel, value in writes:
                if channel == RETURN:
                    triggers.returners[id(value)][frame] = value
                elif channel == SENDS and isinstance(value, Send):
                    for argument in (id(value.arg), None):
                        triggers.senders[task.superstep, value.node, argument][frame] = None
                elif not is_state(channel):
                    triggers.writers[channel].append((frame, task.superstep))

    def _frame_of(self, task: Task, parent: Frame, bound: bool) -> Frame:
        key = self._key(task, parent)
        heads = tuple(dict.fromkeys(self._heads(task, parent)))
        marker: Hashable = (task.scope, task.superstep)
        if task.is_call:
            marker = self._calls_finished
        elif failed_path := task.handles_error_of:
            marker = key
            for sibling in parent.children:
                if sibling.path[:3] == failed_path:
                    sibling.handled_error = sibling.error
        if frame := parent.earlier.pop(key, None):
            if frame.wave == parent.waves:
                parent.marker = marker
        else:
            frame = Frame(
                name=task.name,
                agent=self._agent(task, parent),
                key=key,
                path=task.path,
                wave=self._wave(parent, key, marker),
                checkpoint_id=task.root_checkpoint_id,
                bound=bound or bool(parent.steps),
            )
            parent.add(frame)
        if frame.replay is None:
            frame.heads = frame.tails = heads
            parent.triggers.heads_of[task.name].update(dict.fromkeys(heads if task.is_call else ()))
            frame.input = task.input
            self.by_namespace[task.namespace] = frame
        return frame

    def _key(self, task: Task, parent: Frame) -> tuple[Hashable, ...]:
        """What a node's own code starts is known by its input: the order and input may change."""
        if task.is_call:
            return self._numbered(parent, (task.name, self._key_of(task.input))), None
        if task.scope not in parent.invocations:
            passed_on = parent is self.root or task.input is parent.input
            given = None if passed_on else self._key_of(task.input)
            parent.invocations[task.scope] = self._numbered(parent, given)
        return parent.invocations[task.scope], task.superstep, task.name, repr(task.path)

    def _key_of(self, input: Any) -> Hashable:
        return key_of(input) if self.keeps_writes else None

    def _numbered(self, parent: Frame, input: Hashable) -> Hashable:
        number = parent.inputs_seen[input] = parent.inputs_seen.get(input, 0) + 1
        return input, number

    def _wave(self, parent: Frame, key: tuple[Any, ...], marker: Hashable) -> int:
        # A sibling that failed to start last time belongs with those that were kept.
        for sibling in parent.earlier.values():
            if isinstance(marker, tuple) and sibling.key[:2] == key[:2]:
                return sibling.wave
        return parent.wave_for(marker)

    def _agent(self, task: Task, parent: Frame) -> str:
        if task.agent_name and task.name == "model":
            return task.agent_name
        return task.name if parent is self.root or task.is_call else f"{parent.agent}/{task.name}"

    def _heads(self, task: Task, parent: Frame) -> tuple[str, ...]:
        senders = list(self._senders(task, parent))
        if senders:
            return tuple(step for sender in senders for step in sender.tails)
        if task.is_call:
            # Calls of one function are a fan-out, unless one's result is the other's argument.
            peers, inputs = parent.triggers.steps_of[task.name], parent.triggers.heads_of[task.name]
            return tuple(filterfalse(peers.__contains__, (*parent.tails, *inputs)))
        return parent.tails

    def _senders(self, task: Task, parent: Frame) -> Iterator[Frame]:
        triggers = parent.triggers
        if task.is_call:
            given = [*task.input[0], *task.input[1].values()]
            given += [item for value in given if isinstance(value, list | tuple) for item in value]
            for value in given:
                yield from () if value is None else triggers.returners.get(id(value), ())
        elif isinstance(task.path[1], int):
            sent = task.superstep - 1, task.name
            yield from (
                triggers.senders.get((*sent, id(task.input))) or triggers.senders[*sent, None]
            )
        else:
            for channel in task.triggers:
                writers = triggers.writers[channel]
                yield from (frame for frame, superstep in writers if superstep < task.superstep)
                writers[:] = [writer for writer in writers if writer[1] >= task.superstep]
