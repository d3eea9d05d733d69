"""What an agent's execution and a workflow's share: the input, the sessions and the stream.

A rollback puts all back as it was before the call, and makes the same call again.
"""

from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from riskwake.adapter import AttemptEnded, Call, Journal, JournalExecution, Recorder
from riskwake.replay.copies import USED_UP, Copy
from riskwake.replay.frames import Frame
from riskwake_agent_framework.executors import record_error
from riskwake_agent_framework.sessions import SavedSession, Sessions

_SHARED = "another call used the same session meanwhile"


@dataclass(kw_only=True)
class Invocation:
    """What all the executions of one call share."""

    app: Any
    run: Callable[..., Any]
    """The app's own method."""
    input: Any
    options: dict[str, Any]
    call: Call = field(init=False)
    said: Any = None
    """The input in words, for its step."""
    first_steps: Sequence[str] = ()
    kept_input: Copy[Any] | None = None
    sessions: Sessions = field(default_factory=Sessions)
    latest: "Execution | None" = None
    """The one that left the app's state as it is."""
    sessions_at_end: Sequence[SavedSession] = ()
    """For a late repair."""
    output: Any = None

    @property
    def streams(self) -> bool:
        return bool(self.options.get("stream"))


class Execution(JournalExecution):
    name = ""
    """For the step of an error that no agent's call raised."""

    def __init__(self, invocation: Invocation, root: Frame | None = None) -> None:
        super().__init__()
        self._root = root or self._root
        self.of = invocation
        self.is_first, self.in_background, self._is_kept_for_later = True, False, False
        self._begin()

    def _begin(self) -> None:
        self._attempt = 0
        self._shown: list[Any] = []
        self._chunks: list[Any] = []
        """All that the app streamed, if it may have to be sent later."""
        self._unsent: list[Any] = []
        self._left: list[SavedSession] | None = None
        """The sessions as this execution left them, once a later one has changed them."""

    async def arguments(self, journal: Journal) -> dict[str, Any]:
        """Saves the app's state before a first run, or restores it. Returns options to replace."""
        raise NotImplementedError

    def hooks(self, journal: Journal) -> AbstractContextManager[None]:
        raise NotImplementedError

    async def conclude(self) -> None:
        """The call is over, however it ended, and this execution's state is the app's."""

    async def step_aside(self) -> None:
        """Saves the app's state, before a re-run changes it."""
        self._left = self.of.sessions.save()

    async def reinstate(self) -> None:
        for saved in (*self.of.sessions.at_start.values(), *(self._left or ())):
            saved.restore()

    async def pause_mark(self) -> str | None:
        """Names what the app waits for, if it has stopped for a person."""
        raise NotImplementedError

    def is_ending(self, chunk: Any) -> bool:
        """Whether a consumer would act on it, so that it must wait until this attempt stands."""
        return False

    def update_in(self, chunk: Any) -> Any:
        return chunk

    def notice(self, details: dict[str, Any]) -> Any:
        raise NotImplementedError

    async def run(self, journal: Journal) -> AsyncGenerator[Any, None]:
        of, recorder = self.of, journal.recorder
        self._attempt = recorder.number
        self._is_kept_for_later = bool(recorder.settings.recover and recorder.settings.recover.late)
        with ExitStack() as stack:
            call = await self._prepare(journal, stack)
            try:
                async with aclosing(self._chunks_of(call, journal)) as chunks:
                    async for chunk in chunks:
                        if not (recorder.recovers and self._withholds(chunk, recorder)):
                            yield chunk
            except Exception as error:
                record_error(journal, self.name, error)
                raise
        with recorder.observing():
            if mark := await self.pause_mark():
                self.paused = True
                if not self.in_background:
                    of.call.mark_pause(mark)

    def obstacle(self) -> str | None:
        if self.of.kept_input is not None and not self.of.kept_input.faithful:
            return USED_UP
        if not all(saved.intact for saved in self.of.sessions.at_start.values()):
            return "a value in a session is too large to copy, and was changed in place"
        return _SHARED if self.of.sessions.shared else None

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        forked = super().fork(redo)
        forked.is_first, forked.in_background = False, background
        forked._begin()
        return forked

    def withdrawal(self) -> Iterable[Any]:
        """All that it has shown goes, and the next attempt streams from its start."""
        shown, self._shown, self._unsent = self._shown, [], self._chunks
        updates = map(self.update_in, shown)
        ids = (getattr(u, "message_id", None) or getattr(u, "response_id", None) for u in updates)
        details = {"attempt": self._attempt, "message_ids": list(dict.fromkeys(filter(None, ids)))}
        return [self.notice(details)] if shown else []

    async def adopt(self) -> Iterable[Any]:
        if self._left is not None:
            if self.of.sessions.shared:
                raise RuntimeError(_SHARED)
            await self.reinstate()
        self.of.latest, self.of.output, self._left = self, self.output, None
        if self._is_kept_for_later:
            self.of.sessions_at_end = self.of.sessions.save()
        return self._unsent

    async def _chunks_of(
        self, call: Callable[[], Any], journal: Journal
    ) -> AsyncGenerator[Any, None]:
        """The app runs inside the journal, and the stream's consumer outside it."""
        with journal.speaking():
            result = call()
            if not self.of.streams:
                self.output = await result
                return
        try:
            while True:
                with journal.speaking():
                    if (chunk := await anext(result, None)) is None:
                        self.output = await result.get_final_response()
                        return
                yield chunk
        finally:
            with journal.speaking():
                await result.close()

    def _withholds(self, chunk: Any, recorder: Recorder) -> bool:
        withholds = recorder.settings.holds or self.is_ending(chunk)
        self._chunks.append(chunk)
        (self._unsent if withholds else self._shown).append(chunk)
        return withholds

    async def _prepare(self, journal: Journal, stack: ExitStack) -> Callable[[], Any]:
        of, recorder = self.of, journal.recorder
        if recorder.recovers:
            (Sessions(in_background=True) if self.in_background else of.sessions).serve(recorder)
        with recorder.observing():
            input = of.input
            if self.is_first:
                self._record_input(journal)
            else:
                assert of.kept_input is not None
                input = of.kept_input.restore()
                if not self.in_background:
                    await self._take_over()
            journal.begin_from(of.first_steps)
            if not self.in_background:
                of.latest = self
            stack.enter_context(self.hooks(journal))
            return partial(of.run, input, **of.options | await self.arguments(journal))
        if self.is_first:
            return partial(of.run, of.input, **of.options)
        recorder.ended = recorder.ended or "the app's state could not be restored"
        raise AttemptEnded(recorder.ended)

    async def _take_over(self) -> None:
        sessions, latest = self.of.sessions, self.of.latest
        if sessions.shared:
            raise RuntimeError(_SHARED)
        if latest is not None:
            await latest.step_aside()
        for saved in sessions.at_start.values():
            saved.restore()

    def _record_input(self, journal: Journal) -> None:
        of, recorder = self.of, journal.recorder
        journal.begin_from(step.id for step in recorder.steps[-1:])  # after a pause
        of.first_steps = journal.heads
        if of.said:
            draft = recorder.draft("user", of.said, kind="user", edges=journal.edges())
            of.first_steps = [recorder.record(draft).id]
        if recorder.recovers:
            of.kept_input = Copy(of.input)
