"""Tells what a task did from its input and its writes, and records that as steps."""

import time
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp

from riskwake.adapter import Edge
from riskwake_langgraph.frames import Writes
from riskwake_langgraph.guard import Guard
from riskwake_langgraph.hidden import TracedUpdates
from riskwake_langgraph.internals import Task, is_state
from riskwake_langgraph.logprobs import signals_of
from riskwake_langgraph.messages import (
    MIDDLEWARE_HOOKS,
    added,
    as_messages,
    last_items,
    reply_fields,
)
from riskwake_langgraph.state import InputCheck, fields_of
from riskwake_langgraph.turn import Turn


class Observer:
    """What must be noted before a task runs, in order to tell afterwards what it did."""

    def __init__(self, turn: Turn, task: Task) -> None:
        self._turn, self._task, self._started = turn, task, time.time_ns()
        self._given = dict(fields_of(task.input))
        self._last_items = last_items(task.input)
        checked = turn.tracker.keeps_writes and task.name != START
        self._input_check = InputCheck(task) if checked else None

    def finish(self, error: BaseException | None, guard: Guard | None) -> None:
        turn, frame = self._turn, self._turn.frame
        step_id: dict[str, Any] = {"id": guard.step_id} if guard else {}
        writes = list(self._task.writes) if error is None else []
        updates = [(channel, value) for channel, value in writes if is_state(channel)]
        frame.mutates = bool(self._input_check and self._input_check.changed_beyond(dict(updates)))
        if error is not None:
            frame.error = error
            if guard:
                guard.raised(error)
            is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
            if is_failure and turn.tracker.is_news(error):
                self._record(str(error), error=type(error).__name__, **step_id)
            return

        if turn.tracker.keeps_writes:
            frame.passed_on = {key for key, value in updates if value is self._given.get(key)}
            turn.tracker.unsaved[self._task.id] = frame
        if guard:
            guard.succeeded(dict(updates), writes)
        if self._task.name != START:
            self._record_updates(updates, step_id)

    def _record_updates(self, updates: Writes, step_id: dict[str, Any]) -> None:
        turn, frame = self._turn, self._turn.frame
        spoke = frame.tails != frame.heads
        messages, rest = self._news(updates)
        traced = TracedUpdates(updates, self._task.process_outputs, turn.tracker.hidden)
        for channel, message in messages:
            shown = traced.message(channel, message)
            if isinstance(message, ToolMessage) and self._ran_by_hand(message):
                self._record_tool(message, None if shown is None else shown.content)
            elif not spoke:
                self._record_message(message, shown)
            elif turn.tracker.provenance.source(message) is None:
                turn.tracker.provenance.alias(message, frame.tails[-1])
        if step_id or (rest and not spoke and not messages):
            said = {channel: traced.value(channel) for channel in rest}
            self._record(said[rest[0]] if len(rest) == 1 else said, **step_id)

    def _news(self, updates: Writes) -> tuple[list[tuple[str, BaseMessage]], list[str]]:
        """The messages that the task added, by channel, and the other channels that it changed."""
        messages: list[tuple[str, BaseMessage]] = []
        rest: dict[str, None] = {}
        for channel, value in updates:
            new = added(value, self._last_items.get(channel))
            if found := as_messages(channel, new):
                messages += [(channel, message) for message in found]
            elif value is not self._given.get(channel) and (new is value or new):
                rest[channel] = None
        if self._task.is_prebuilt and self._task.name.endswith(MIDDLEWARE_HOOKS):
            # Its counters and flags are bookkeeping, and a message that it edits is not its own.
            known = {getattr(message, "id", None) for message in self._histories()} - {None}
            return [pair for pair in messages if pair[1].id not in known], []
        if messages and any(channel not in self._last_items for channel, _ in updates):
            copied = set(map(id, self._histories()))  # the history may be under another key now
            messages = [pair for pair in messages if id(pair[1]) not in copied]
        return messages, list(rest)

    def _histories(self) -> Iterator[Any]:
        for channel, last in self._last_items.items():
            if channel == "messages" or isinstance(last, BaseMessage):
                yield from self._given[channel]

    def _record_message(self, message: BaseMessage, shown: BaseMessage | None) -> None:
        if shown is not None:
            signals = signals_of(message) if shown is message else None
            self._record(str(shown.text), message, signals=signals, **reply_fields(shown))
            return
        fields = reply_fields(message)
        calls = [call.replace(arguments=None) for call in fields.pop("tool_calls", ())]
        self._record(None, message, tool_calls=calls, **fields)

    def _ran_by_hand(self, message: ToolMessage) -> bool:
        """The node answers a tool call, and no tool that we can guard gave that answer."""
        frame, provenance = self._turn.frame, self._turn.tracker.provenance
        asker = provenance.asker(message.tool_call_id)
        if asker is None or provenance.answered(message.tool_call_id) or frame.children:
            return False
        if asker.id in frame.steps_within and self._task.name == "model":
            return False  # `create_agent` takes structured output as a call, and answers it
        names = {call.name for call in asker.tool_calls if call.id == message.tool_call_id}
        return not names & frame.tools_used

    def _record_tool(self, message: ToolMessage, content: Any) -> None:
        turn = self._turn
        asker = turn.tracker.provenance.asker(message.tool_call_id)
        assert asker is not None
        call = next(call for call in asker.tool_calls if call.id == message.tool_call_id)
        step = turn.record(
            call.name,
            content,
            kind="tool",
            answers=call,
            error="ToolError" if message.status == "error" else None,
            edges=[Edge(parent=asker.id, evidence="call")],
            started_ns=self._started,
        )
        declined = step.error and self._task.is_prebuilt  # they say so with an error
        if not (declined or turn.covered):
            turn.recorder.witness(self._task.name, call.name, step.id)

    def _record(self, content: Any, message: BaseMessage | None = None, **fields: Any) -> None:
        turn = self._turn
        read = [
            item
            for value in self._given.values()
            if isinstance(value, list) and value and isinstance(value[-1], BaseMessage)
            for item in value[-32:]
            if isinstance(item, BaseMessage) and item is not message
        ]
        edges = turn.edges(turn.tracker.provenance.edges(turn.agent, read) if message else ())
        turn.record(turn.agent, content, message, edges=edges, started_ns=self._started, **fields)
