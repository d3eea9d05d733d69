"""The task that is running now, as the hooks on models and tools see it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from langchain_core.messages import BaseMessage

from riskwake.adapter import AttemptEnded, Edge, Recorder, Sampling, Step, speaker
from riskwake.replay.edges import edge_to
from riskwake_langgraph.frames import Frame

if TYPE_CHECKING:
    from riskwake_langgraph.tracker import TaskTracker


class Turn(NamedTuple):
    tracker: TaskTracker
    frame: Frame
    in_tool: bool = False
    sampling: Sampling[Any, Any] | None = None
    """The model call that is under way."""
    covered: bool = False
    """Inside a `once` or `Undo` call, whose declaration speaks for all that it calls."""

    @property
    def recorder(self) -> Recorder:
        return self.tracker.recorder

    @property
    def agent(self) -> str:
        return self.frame.agent

    def running(self, **changes: Any) -> _Speaking:
        """Makes this the current turn for the length of a `with` block."""
        return _Speaking(self._replace(**changes) if changes else self)

    def edges(self, evidence: Iterable[Edge] = (), *, for_model: bool = False) -> list[Edge]:
        """The edges with better evidence, and to the steps that led here.

        One model call rests on another in the same node only if the prompt shows it.
        """
        frame, led_here = self.frame, self.frame.tails
        if for_model and frame.replies:
            led_here = (*frame.heads, *(step for step in led_here if step not in frame.replies))
        edges = dict.fromkeys(led_here) | {edge.parent: edge for edge in evidence}
        return [edge or edge_to(parent, "control") for parent, edge in edges.items()]

    def record(
        self, agent: str, content: Any, message: BaseMessage | None = None, **fields: Any
    ) -> Step:
        step = self.recorder.record(self.recorder.draft(agent, content, **fields))
        self.adopt(step, message)
        return step

    def adopt(self, step: Step, message: BaseMessage | None = None) -> None:
        """Makes a recorded step this task's."""
        with self.tracker.lock:
            self.frame.own(step.id)
            if step.model:
                self.frame.replies.add(step.id)
            self.frame.advance({edge.parent for edge in step.edges}, (step.id,))
            self.tracker.provenance.add(step, message)

    def end_attempt(self, reason: str) -> NoReturn:
        self.recorder.ended = reason
        raise AttemptEnded(reason)


class _Speaking:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    def __enter__(self) -> None:
        self._token = speaker.set(self._turn)

    def __exit__(self, *error: object) -> None:
        speaker.reset(self._token)


def current_turn(*, even_withdrawn: bool = False) -> Turn | None:
    """Work that a withdrawn task left running must never call a tool, however late."""
    turn = speaker.get()
    if not isinstance(turn, Turn) or any(frame.kept for frame in turn.frame.lineage()):
        return None
    return turn if (turn.tracker.matters if even_withdrawn else turn.recorder.active) else None
