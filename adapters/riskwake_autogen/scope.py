"""A frame while it runs: where the hooks are, and what they do the same way."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from riskwake.adapter import Barrier, Step, speaker
from riskwake.replay.frames import Frame
from riskwake.replay.journal import Journal
from riskwake_autogen import parts, state
from riskwake_autogen.attempt import AttemptContext
from riskwake_autogen.own_state import noting_changes
from riskwake_autogen.state import Part, Saved

T = TypeVar("T")


class Recording(NamedTuple):
    outputs: Sequence[Any]
    state: Sequence[Saved]
    """Of all that the work touched, as it left it."""


class Scope(Journal):
    def __init__(self, attempt: AttemptContext, frame: Frame, parent: Self | None = None) -> None:
        super().__init__(attempt.recorder, frame, parent)
        self.attempt, self.kind = attempt, frame.kind
        self.subject: Any = None
        """The team, agent, tool or model call that is running."""
        self.dispatches: str | None = None
        """The name that a workbench was asked for, until its call reaches a tool."""
        self.said: str | None = None
        """The text of the last step of a child."""
        self.call_ids: set[str | None] = set()
        self._over = False
        self._touched: dict[object, Part] = {}
        self._to_finish = {child: asyncio.Event() for child in self.expected if child.parallel}

    @property
    def outlived(self) -> bool:
        """Only a task that this work started is still here, and its attempt no longer counts.

        That may be a worker that the app still needs, so only its effects are refused.
        """
        return self._over and self.kind != "team" and self.recorder.ended is not None

    def _child(self, frame: Frame) -> Self:
        return type(self)(self.attempt, frame, self)

    def _left(self, child: Self) -> None:
        child._over = True
        if child.kind == "model" and not self.recorder.recovers:
            child.subject = None  # AutoGen keeps each call's context, and with it the prompt
        if self.kind != "team":  # there, only messages lead from one turn to another
            super()._left(child)
        child.release_children()
        if finished := self._to_finish.pop(child.frame, None):
            finished.set()

    def release_children(self) -> None:
        """Lets kept turns go that wait for a sibling, which will now never come."""
        for finished in self._to_finish.values():
            finished.set()

    async def iterate(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Runs a generator here, and its consumer wherever that is."""
        try:
            while True:
                try:
                    item = await self.run(items.__anext__)
                except StopAsyncIteration:
                    return
                yield item
        finally:
            await self.run(items.aclose)

    async def run(self, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        token = speaker.set(self)
        try:
            return await work(*args)
        finally:
            speaker.reset(token)

    async def aside(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs work that a re-run does afresh, so its frame is in no record."""
        child = self._child(Frame("aside"))
        child.begin_from(self.tails)
        try:
            return await child.run(work)
        finally:
            child._over = True

    async def changing(self, owner: object, work: Callable[[], Awaitable[T]]) -> T:
        """Runs a method of a model context or a condition, and notes which fields it changes."""
        archive = self.attempt.archive
        if archive is None or parts.is_autogens(owner):
            return await work()
        return await noting_changes(work(), parts.attributes(owner), archive.changed[id(owner)])

    def adopt(self, step: Step) -> Step:
        super().adopt(step)
        if step.kind == "agent":
            self.attempt.authors[step.id] = step.agent
        if self.parent is not None:
            self.parent.said = step.content
        return step

    def ask_person(self, step_id: str, reason: str, fix: str | None = None) -> None:
        """Call before a person is asked: what led to the question, and the answer, must stand."""
        self.attempt.refuse_in_background("ask a person")
        self.own(step_id)
        self.attempt.barriers.append(
            Barrier(step_id=step_id, name=self.agent, reason=reason, fix=fix)
        )
        self.recorder.changed(f"{self.agent} asked a person")

    async def touch(self, member: object) -> None:
        """Call before an agent or a team may change."""
        attempt = self.attempt
        if attempt.clones is not None and not any(
            member is clone for clone in attempt.clones.values()
        ):
            attempt.refuse_in_background("reach an agent that is the app's own")
        if attempt.archive is None or self.recorder.unsound:
            return
        with self.recorder.observing():
            members = parts.members(member)
            self.recorder.unsound = parts.obstacle(members)
            found = [] if self.recorder.unsound else list(state.parts_of(members))
            await attempt.archive.admit(found)
            for part in found:
                self._note(part)

    async def finish(self, outputs: Sequence[Any], changed: Iterable[Part] = ()) -> None:
        archive, recording = self.attempt.archive, Recording((), ())
        if archive is not None and not self.recorder.unsound:
            with self.recorder.observing():
                touched = (*self._touched.values(), *changed)
                recording = Recording(outputs, [await archive.save(part) for part in touched])
        self.close(recording)

    async def replay(self) -> Sequence[Any]:
        """Puts all as the kept work left it, and returns what it gave."""
        assert self.frame.recording is not None
        await self.wait_for_those_before()
        self.tails = self.frame.tails
        for frame in self.frame.walk():
            if frame.speaker is not None:
                self.attempt.last_turns[frame.speaker] = frame.tails
        return await self.repeat(self.frame.recording)

    async def repeat(self, recording: Recording) -> Sequence[Any]:
        await restore_or_end(self.attempt, recording.state)
        for saved in recording.state:
            self._note(saved.part)
        return recording.outputs

    async def wait_for_those_before(self) -> None:
        """Parallel turns must end in their old order, which is the order that others read."""
        if self.parent is not None and self.parent.kind == "team" and self.frame.parallel:
            for sibling, finished in list(self.parent._to_finish.items()):
                if 0 < (sibling.finished_at or 0) < (self.frame.finished_at or 0):
                    await finished.wait()

    def _note(self, part: Part) -> None:
        self._touched[part.key] = part
        for scope in self._above:
            scope._touched[part.key] = part


async def restore_or_end(attempt: AttemptContext, saved: Iterable[Saved]) -> None:
    with attempt.recorder.observing():
        return await state.restore(saved, attempt.clones)
    raise attempt.end("the state could not be restored")


def current_scope() -> Scope | None:
    """Work that outlives its call is left alone, unless its attempt was cut short."""
    scope = speaker.get()
    return (
        scope
        if isinstance(scope, Scope) and (scope.recorder.active or scope.recorder.ended)
        else None
    )
