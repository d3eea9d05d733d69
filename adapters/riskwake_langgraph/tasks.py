"""The hooks on tasks: replay those that a rollback keeps, and record those that run."""

import time
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp

from riskwake.adapter import Edge, ToolCall, plain
from riskwake_langgraph.frames import Frame, Writes
from riskwake_langgraph.guard import Guard
from riskwake_langgraph.intercept import Interception, Result
from riskwake_langgraph.internals import EXECUTION_KEY, RETURN, Loop, Task, is_state
from riskwake_langgraph.messages import added, as_messages, last_items, reply_fields, signals_of
from riskwake_langgraph.snapshot import Fingerprint, Snapshot, fields_of
from riskwake_langgraph.trail import Trail
from riskwake_langgraph.turn import Turn, current_turn


def _trail(configurable: dict[str, Any]) -> Trail | None:
    if execution := configurable.get(EXECUTION_KEY):
        return execution.trail if execution.trail.matters else None
    # A graph that a node invokes on a thread of its own gets none of our config.
    turn = current_turn()
    return turn.trail if turn else None


def on_task(raw: Any, *args: Any, **kwargs: Any) -> Interception | None:
    if (trail := _trail(raw.config["configurable"])) is None:
        return None
    with trail.recorder.observing():
        return _run(trail, Task(raw), ((raw, *args), kwargs))
    return None


def on_cache_lookup(loop: Any) -> Interception | None:
    trail = _trail(Loop(loop).configurable) if loop.cache is not None else None
    return _look_up(trail, loop) if trail else None


def _look_up(trail: Trail, loop: Any) -> Interception:
    if trail.recorder.number:
        return Result(())  # the cache holds the failed attempt's answers; new ones replace them
    result = yield (loop,), {}
    for raw in result.value or ():
        with trail.recorder.observing():
            task = Task(raw)
            turn = _begin(trail, task)
            _Running(turn, task).finish(None, None)
            trail.end(task, turn.frame, list(task.writes))
    return result


def _begin(trail: Trail, task: Task) -> Turn:
    outer = current_turn()
    if outer is None or outer.trail is not trail:
        outer = Turn(trail, trail.by_namespace.get(task.parent_namespace, trail.root))
    bound = outer.in_tool or EXECUTION_KEY not in task.configurable
    return Turn(trail, trail.begin(task, outer.frame, bound=bound), covered=outer.covered)


def _run(trail: Trail, task: Task, call: tuple[tuple[Any, ...], dict[str, Any]]) -> Interception:
    turn = _begin(trail, task)
    frame, recorder = turn.frame, trail.recorder
    try:
        if frame.replay is not None:
            task.hide()
            return (
                Result(error=frame.handled_error)
                if frame.handled_error
                else _write(task, frame.replay)
            )
        running, guard = None, None
        with recorder.observing():
            running = _Running(turn, task)
        if recorder.ledger and recorder.ledger.declaration("nodes", task.name) != "repeat":
            guard = Guard(turn, "nodes", ToolCall(name=task.name, arguments=_arguments(task.input)))
        if guard and guard.answered:
            result = _write(task, guard.answer())
        else:
            with turn.running(covered=guard.covers if guard else turn.covered):
                result = yield call
        with recorder.observing():
            if running:
                running.finish(result.error, guard)
        return result
    finally:
        with recorder.observing():
            trail.end(task, frame, list(task.writes))


def _write(task: Task, writes: Writes) -> Result:
    task.writes.extend(writes)
    return Result(dict(writes).get(RETURN))


def _arguments(state: Any) -> Any:
    """A node's input, less the ids and metadata that differ each time that a message is made."""

    def said(item: Any) -> Any:
        if not isinstance(item, BaseMessage):
            return item
        calls = [(call["name"], call["args"]) for call in getattr(item, "tool_calls", ())]
        return {"type": item.type, "content": item.content, "tool_calls": calls}

    fields = fields_of(state).items()
    return plain({k: list(map(said, v)) if isinstance(v, list) else v for k, v in fields})


class _Running:
    """What must be noted before a task runs, in order to tell afterwards what it did."""

    def __init__(self, turn: Turn, task: Task) -> None:
        self._turn, self._task, self._started = turn, task, time.time_ns()
        self._given = dict(fields_of(task.input))
        self._last_items = last_items(task.input)
        checked = turn.trail.keeps_writes and task.name != START
        self._fingerprint = Fingerprint(task.input) if checked else None

    def finish(self, error: BaseException | None, guard: Guard | None) -> None:
        turn, frame = self._turn, self._turn.frame
        step_id: dict[str, Any] = {"id": guard.step_id} if guard else {}
        if error is not None:
            frame.error = error
            if guard:
                guard.raised(error)
            is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
            if is_failure and turn.trail.is_news(error):
                self._record(str(error), error=type(error).__name__, **step_id)
            return

        writes = list(self._task.writes)
        update = {channel: value for channel, value in writes if is_state(channel)}
        if turn.trail.keeps_writes:
            frame.writes = Snapshot(writes)
            frame.mutates = bool(self._fingerprint and self._fingerprint.changed_beyond(update))
        if guard:
            guard.succeeded(update, writes)
        if self._task.name != START:
            self._record_update(frame, update, step_id)

    def _record_update(self, frame: Frame, update: dict[str, Any], step_id: dict[str, Any]) -> None:
        turn = self._turn
        spoke = frame.tails != frame.heads
        messages: list[BaseMessage] = []
        rest = {}
        for channel, value in update.items():
            new = added(value, self._last_items.get(channel))
            if found := as_messages(channel, new):
                messages += found
            elif value is not self._given.get(channel) and (new is value or new):
                rest[channel] = value
        for message in messages:
            if isinstance(message, ToolMessage) and self._ran_by_hand(message):
                self._record_tool(message)
            elif not spoke:
                fields = reply_fields(message)
                self._record(str(message.text), message, signals=signals_of(message), **fields)
            elif turn.trail.provenance.source(message) is None:
                turn.trail.provenance.alias(message, frame.tails[-1])
        if step_id or (rest and not spoke and not messages):
            self._record(next(iter(rest.values())) if len(rest) == 1 else rest, **step_id)

    def _ran_by_hand(self, message: ToolMessage) -> bool:
        """The node answers another's tool call, and no tool that we can guard was used."""
        frame, provenance = self._turn.frame, self._turn.trail.provenance
        asker = provenance.asker(message.tool_call_id)
        return (
            asker is not None
            and asker.id not in frame.steps_within
            and not frame.saw_tool
            and not frame.children
        )

    def _record_tool(self, message: ToolMessage) -> None:
        turn = self._turn
        asker = turn.trail.provenance.asker(message.tool_call_id)
        assert asker is not None
        call = next(call for call in asker.tool_calls if call.id == message.tool_call_id)
        step = turn.record(
            call.name,
            message.content,
            kind="tool",
            answers=call,
            error="ToolError" if message.status == "error" else None,
            edges=[Edge(parent=asker.id, evidence="call")],
            started_ns=self._started,
        )
        # LangGraph answers with an error when it declines a call: no tool ran then.
        if turn.recorder.ledger and not turn.covered and not step.error:
            turn.recorder.ledger.witness(self._task.name, call.name, step.id)

    def _record(self, content: Any, message: BaseMessage | None = None, **fields: Any) -> None:
        turn = self._turn
        read = [
            item
            for value in self._given.values()
            if isinstance(value, list) and value and isinstance(value[-1], BaseMessage)
            for item in value[-32:]
            if isinstance(item, BaseMessage) and item is not message
        ]
        edges = turn.edges(turn.trail.provenance.edges(turn.agent, read) if message else ())
        turn.record(turn.agent, content, message, edges=edges, started_ns=self._started, **fields)
