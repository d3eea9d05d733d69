"""The guarded call of a tool or a declared node, placed in the tree of tasks."""

import functools
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphInterrupt

from riskwake.replay.tool_call import GuardedCall, Nature, declaration
from riskwake.replay.value_key import ValueKey
from riskwake_langgraph.turn import Turn


class Guard(GuardedCall):
    def __init__(
        self,
        turn: Turn,
        group: Literal["tools", "nodes"],
        name: str,
        arguments: Any = None,
        *,
        call_id: str | None = None,
        hidden: Any = None,
        nature: Nature | None = None,
    ) -> None:
        recorder = turn.recorder
        if recorder.recovers and not turn.covered:
            is_cached = any(frame.cached for frame in turn.frame.lineage())
            if is_cached and declaration(recorder, name, group, nature) != "repeat":
                turn.end_attempt(f"{name} may have run when {turn.agent} was cached")
        super().__init__(
            recorder,
            name,
            arguments,
            own=functools.partial(_own, turn),
            covered=turn.covered,
            group=group,
            call_id=call_id,
            hidden=hidden,
            nature=nature,
            normalise=_without_ids,
        )
        if self.has_effects:
            for frame in turn.frame.lineage():
                frame.has_effects = True

    def raised(self, error: BaseException) -> None:
        if isinstance(error, GraphInterrupt):
            self.paused()


def key_of(value: Any) -> ValueKey:
    return ValueKey(value, _without_ids)


def _own(turn: Turn, step_id: str) -> None:
    if turn.recorder.recovers and not turn.covered:
        with turn.tracker.lock:
            turn.frame.own(step_id)


def _without_ids(value: Any) -> Any:
    """A message's ids and usage differ each time that it is made."""
    if not isinstance(value, BaseMessage):
        return value
    calls = [(call["name"], call["args"]) for call in getattr(value, "tool_calls", ())]
    return value.type, value.name, value.content, calls, getattr(value, "artifact", None)
