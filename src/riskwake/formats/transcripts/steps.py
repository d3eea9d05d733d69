"""A conversation's turns, as a run."""

import hashlib
import json
from collections import deque
from collections.abc import Iterable
from typing import Any

from riskwake.formats.dialects import chat, exchange, logprobs, parts
from riskwake.formats.dialects.parts import Call, Turn
from riskwake.formats.dialects.values import items, mapping
from riskwake.model.errors import InputError
from riskwake.model.step import Step, ToolCall
from riskwake.risk.findings.origins import all_sourced

UNREAD = "unread"
"""The field of a converted run that says what in it was not understood."""
_HOLD_LOGPROBS = ("logprobs", "response_metadata", "choices", "output")
_KINDS = {"user": "user", "tool": "tool"}


class Conversation:
    """System prompts are the app's set-up, and not steps."""

    def __init__(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._told: list[Turn] = []
        self._unanswered: deque[ToolCall] = deque()
        self._unread: list[str] = []

    def add_messages(self, messages: Any, key: str = "messages") -> "Conversation":
        if messages and not any(map(chat.is_message, items(messages))):
            raise InputError(f"`{key}` should be a list of messages, each with a `role`")
        for message in items(messages):
            self.add(
                chat.turns([message]), key, **signals_in(message), joins=parts.is_item(message)
            )
        return self

    def add(self, turns: Iterable[Turn], key: str, *, joins: bool = False, **fields: Any) -> None:
        """`fields` go to an agent's step. With `joins`, it may be the one before."""
        for turn in turns:
            self._unread += [f"`{key}` holds {turn.unread}"] if turn.unread else []
            if turn.role == "system":
                self._told.append(turn)
            elif turn.role == "tool":
                self._steps.append(self._result(turn))
            elif turn.role or not turn.unread:  # else it may be no message at all
                self._speak(turn, fields, joins=joins)

    def run(self, tools: Any = None) -> dict[str, Any]:
        steps = self._steps
        asked = (step["content"] for step in steps if step["kind"] == "user" and step["content"])
        speakers = dict.fromkeys(step["agent"] for step in steps if step["kind"] == "agent")
        # Where several agents share one list of messages, its instructions are the first one's.
        specs = [exchange.spec_of(self._told, tools, name) for name in list(speakers)[:1]]
        agents = [spec.model_dump() for spec in specs if spec]
        return {"task": next(asked, None), "steps": steps, "agents": agents, UNREAD: self._unread}

    def _speak(self, turn: Turn, fields: dict[str, Any], *, joins: bool) -> None:
        calls = [call.record() for call in turn.calls]
        kind = _KINDS.get(turn.role, "agent")
        if joins and self._steps and self._steps[-1]["kind"] == "agent" and not turn.text:
            step = self._steps[-1]
            self._unanswered += calls
        else:
            speaker = turn.name or turn.role or "agent"
            step = {"agent": speaker, "kind": kind, "content": turn.text or "", "tool_calls": []}
            step["error"] = turn.error
            self._steps.append(step)
            self._unanswered = deque(calls) if calls else self._unanswered
        step["tool_calls"] += [call.model_dump() for call in calls]
        if kind == "agent":
            said = Step(id="any", order=0, agent="any", content=turn.text, tool_calls=calls)
            sourced = self._told and all_sourced(said, (each.text or "" for each in self._told))
            step |= fields | {"sourced": bool(sourced)}

    def _result(self, turn: Turn) -> dict[str, Any]:
        given = (turn.answers or Call()).record()
        step = {
            "agent": given.name,
            "kind": "tool",
            "content": turn.text or "",
            "error": turn.error,
        }
        by_id = (call for call in self._unanswered if given.id and call.id == given.id)
        in_turn = (call for call in self._unanswered if given.name in ("tool", call.name))
        if call := next(by_id, None) or next(in_turn, None):
            self._unanswered.remove(call)
            return step | {"agent": call.name, "answers": call.model_dump()}
        return step


def signals_in(holder: Any) -> dict[str, Any]:
    """The fields of a step, from a message's or a reply's logprobs."""
    fields = chat.unwrapped(mapping(holder))
    signals = logprobs.signals_in({key: fields.get(key) for key in _HOLD_LOGPROBS})
    return signals.model_dump(exclude_none=True) if signals else {}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
