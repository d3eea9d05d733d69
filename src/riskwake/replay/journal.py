"""Records the calls of an execution as it runs, and answers those that a rollback kept."""

import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from riskwake.model.step import Edge, Step
from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.settings import Settings
from riskwake.recover.declarations import Nature
from riskwake.recover.runtime import AttemptEnded
from riskwake.replay.copies import Copy
from riskwake.replay.edges import edge_to
from riskwake.replay.frames import Frame
from riskwake.replay.scope import speaker
from riskwake.replay.tool_call import GuardedCall
from riskwake.replay.value_key import ValueKey

_NEW_WORK = ("selection", "turn", "model", "tool")
_DIVERGED = "the re-run did not repeat the calls that were kept"


class Journal:
    """One frame while it runs. The calls made inside it are its children."""

    def __init__(self, recorder: Recorder, frame: Frame, parent: Self | None = None) -> None:
        self.recorder, self.frame, self.parent = recorder, frame, parent
        self.agent: str = parent.agent if parent else ""
        self.covered: bool = parent.covered if parent else False
        """Inside a `once` or `Undo` call, whose declaration speaks for all that it calls."""
        self.heads: tuple[str, ...] = ()
        """The steps that led to it."""
        self.tails: tuple[str, ...] = ()
        """The steps that its result rests on."""
        self.started_ns = time.time_ns()
        self.answered = self.replays
        """In `turn`, `model` and `tool`: the call must not be made, and `result` is its answer."""
        self.result: Any = None
        self._told: tuple[Any, str | None] | None = None
        self._waits = self._rejected = False
        self.expected = [] if self.replays else list(frame.children)
        """The kept children that have yet to be asked for."""
        self._above: tuple[Self, ...] = (*parent._above, parent) if parent else ()
        self._wave_heads: tuple[str, ...] = ()
        self._open = 0  # in the root: how many frames are running

    @property
    def replays(self) -> bool:
        """A rollback kept this work, so it must not be done again."""
        return self.frame.recording is not None

    @classmethod
    def joined_by(cls, guest: Settings) -> Self | None:
        """For a watched app that is called inside a run: where to record it in that run."""
        here = speaker.get()
        if not (isinstance(here, cls) and (here.recorder.active or here.recorder.ended)):
            return None
        if guest is not here.recorder.settings and here.recorder._run is not None:
            with here.recorder.observing():
                here.recorder._run.host(guest)
        return here

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """The app's code inside this block finds its correction, and `joined_by` finds this."""
        before = speaker.get()
        speaker.set(self)
        try:
            yield
        finally:
            speaker.set(before)  # `reset` raises if a generator is closed from another context

    @contextmanager
    def turn(self, agent: str, input: Any = None, *, parallel: bool = False) -> Iterator[Self]:
        """An agent's model and tool calls. Unless it is `answered`, run it and set `result`."""
        key = (agent, ValueKey(input)) if self.recorder.recovers else agent
        with self.enter("turn", key, parallel=parallel, resumable=True) as here, here._call():
            here.agent = agent
            yield here
            here.require_kept_calls()

    @contextmanager
    def model(self, agent: str, *, parallel: bool = False) -> Iterator[Self]:
        """Unless it is `answered`, call the model, `adopt` its step and set `result`."""
        with self.enter("model", agent, parallel=parallel) as here:
            here.agent = agent
            with here._call():
                yield here

    @contextmanager
    def tool(
        self,
        name: str,
        arguments: Any,
        *,
        call_id: str | None = None,
        parallel: bool = False,
        nature: Nature | None = None,
        hidden: Any = None,
    ) -> Iterator[Self]:
        """Unless it is `answered`, run the tool and set `result`. Its step is made here."""
        key = (name, ValueKey(arguments)) if self.recorder.recovers else name
        with self.enter("tool", key, parallel=parallel) as here, here._call():
            if here.replays:
                yield here
                return
            guard = here.guard(name, arguments, call_id=call_id, nature=nature, hidden=hidden)
            if guard.answered:
                here.answered, (here.result, here._told) = True, guard.receipt
            try:
                yield here
            except Exception as error:
                if not here._waits:
                    here.record_tool(guard, str(error), type(error).__name__)
                raise
            finally:
                if here._waits:
                    guard.paused()
                elif here._rejected:
                    guard.rejected()
            if here._waits:
                return
            content, failure = here._told or (here.result, None)
            here.record_tool(guard, content, failure)
            if failure is None and not here._rejected:
                with self.recorder.observing():
                    guard.succeeded(content, (here.result, here._told))

    def tells(self, content: Any, error: str | None = None) -> None:
        """In `tool`: what the model is told, if not `result`. With an `error`, the call failed."""
        self._told = content, error

    def waits(self) -> None:
        """In `tool`: the call stopped for a person, and the framework will make it again."""
        self._waits = True

    def rejects(self) -> None:
        """In `tool`: the framework turned the call away before the tool's code ran."""
        self._rejected = True

    def require_kept_calls(self) -> None:
        """At the end of a re-run's frame. Raises AttemptEnded if it took another path."""
        if any(frame.recording is not None for frame in self.expected):
            self.recorder.ended = self.recorder.ended or _DIVERGED
            raise AttemptEnded(self.recorder.ended)

    @contextmanager
    def enter(
        self, kind: str, name: Hashable = "", *, parallel: bool = False, resumable: bool = False
    ) -> Iterator[Self]:
        """A child of this frame. Raises AttemptEnded if the attempt may not go on."""
        for frame in self.expected:
            if (frame.kind, frame.name) == (kind, name):
                self.expected.remove(frame)
                break
        else:
            frame = Frame(kind, name, parallel, resumable)
            self.frame.children.append(frame)
        child, root = self._child(frame), self._above[0] if self._above else self
        child.begin_from(self._wave_heads if parallel else self.tails)
        root._open += 1
        try:
            if kind in _NEW_WORK and not child.replays:
                self.recorder.proceed(quiet=root._open == len(child._above))
            yield child
        finally:
            root._open -= 1
            self._left(child)

    def guard(self, name: str, arguments: Any, **options: Any) -> GuardedCall:
        """Asks the ledger, with GuardedCall's `options`. Raises AttemptEnded if it must not run."""
        guard = GuardedCall(
            self.recorder, name, arguments, own=self.own, covered=self.covered, **options
        )
        self.covered = guard.covers
        return guard

    def begin_from(self, steps: Iterable[str]) -> None:
        self.heads = self.tails = self._wave_heads = tuple(dict.fromkeys(steps))

    def edges(self, evidence: str = "prompt") -> list[Edge]:
        return [edge_to(step, evidence) for step in self.tails]

    def record(self, agent: str, content: Any, **fields: Any) -> Step:
        fields = {"edges": self.edges(), "started_ns": self.started_ns, **fields}
        return self.adopt(self.recorder.record(self.recorder.draft(agent, content, **fields)))

    def record_tool(self, guard: GuardedCall, content: Any, error: str | None = None) -> None:
        with self.recorder.observing():
            edges = {edge.parent: edge for edge in self.edges("control")}
            edges |= {step: edge_to(step, "call") for step in self.heads}
            self.adopt(self.recorder.record(guard.draft(content, error, edges=[*edges.values()])))

    def adopt(self, step: Step) -> Step:
        """Makes a recorded step this frame's."""
        self.own(step.id)
        self.tails = (step.id,)
        return step

    def own(self, step_id: str) -> None:
        self.frame.steps.add(step_id)
        for journal in self._above:
            journal.frame.steps.add(step_id)

    def close(self, recording: object) -> None:
        """The work has finished, and a re-run that keeps it gets this."""
        self.frame.tails, self.frame.recording = self.tails, recording
        self.frame.finished_at = self.frame.finished_at or time.perf_counter_ns()

    @contextmanager
    def _call(self) -> Iterator[None]:
        if self.replays:
            self.result, self.tails = self.frame.recording.restore(), self.frame.tails
        with self.speaking():
            yield
        if self.recorder.recovers and not (self.replays or self._waits):
            with self.recorder.observing():
                if (copy := Copy(self.result)).faithful:
                    self.close(copy)

    def _child(self, frame: Frame) -> Self:
        return type(self)(self.recorder, frame, self)

    def _left(self, child: Self) -> None:
        kept = [step for step in self.tails if step not in child.heads]
        self.tails = tuple(dict.fromkeys((*kept, *child.tails)))
        if not child.frame.parallel:
            self._wave_heads = self.tails
