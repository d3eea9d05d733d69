"""One execution of a team or an agent.

A rollback puts all back as it was before the call, makes the same call again, and answers each
kept turn, choice of speaker, model call and tool call from its recording.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any, Self

from autogen_agentchat.base import Response, TaskResult
from autogen_agentchat.messages import BaseChatMessage
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CancellationToken

from riskwake.adapter import Barrier, Call, Recorder
from riskwake.replay.frames import Frame
from riskwake.replay.late import InProcess
from riskwake_autogen import internals, parts, state
from riskwake_autogen.attempt import AttemptContext, tells_of
from riskwake_autogen.clones import clones_of
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.messages import content_of
from riskwake_autogen.scope import Scope, restore_or_end
from riskwake_autogen.state import Archive, Saved
from riskwake_autogen.streams import is_token
from riskwake_autogen.transcript import Transcript

_SHARED = "another call used the same agent meanwhile"


@dataclass(kw_only=True)
class Invocation:
    """What all the executions of one call share."""

    call: Call
    invoked: Invoked
    streams: bool
    task: Sequence[str | BaseChatMessage]
    task_steps: list[str] = field(default_factory=list)
    archive: Archive = field(default_factory=Archive)
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)
    barriers: list[Barrier] = field(default_factory=list)
    transcript: Transcript = field(default_factory=Transcript)
    reported_as: list[tuple[Exception, Exception]] = field(default_factory=list)
    """Each error that riskwake judged, and the RuntimeError that the caller is to get for it."""
    tokens: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    """By the id of the message that they became."""
    result: Any = None
    spent: str | None = None
    """What an earlier call's unfinished re-run left forbidden; then what this call's leaves."""

    def hold(self, held: bool) -> None:
        """Between executions the team is idle, but not free for another call."""
        if isinstance(self.invoked.owner, BaseGroupChat):
            internals.set_running(self.invoked.owner, held)


class TeamExecution:
    _attempt: AttemptContext

    def __init__(
        self,
        invocation: Invocation,
        root: Frame | None = None,
        earlier: Self | None = None,
        clones: dict[int, Any] | None = None,
    ) -> None:
        self.output: Any = None
        self.paused = False
        self.replayable = False
        self._of, self._earlier, self._clones = invocation, earlier, clones
        self._root = root or Frame("call", resumable=True)
        self._streamed: list[Any] = []
        self._withdrawn = False
        self._left: list[Saved] = []
        """The state as this execution left it. Saved for a rollback, or for a late repair."""
        self._displaced = False

    async def stream(self, recorder: Recorder) -> AsyncGenerator[Any, None]:
        of, foreground = self._of, self._clones is None
        root = await self._prepare(recorder)
        invoked, holds = of.invoked, recorder.settings.holds
        kept = {frame for frame in self._root.walk() if frame.recording is not None}
        if self._clones is not None:
            invoked = replace(invoked, owner=self._clones[id(invoked.owner)])
            invoked = invoked.with_argument(1, "cancellation_token", CancellationToken())
        else:
            of.hold(False)
        try:
            source = invoked.stream() if of.streams else invoked.as_stream()
            async with aclosing(root.iterate(source)) as items:
                async for item in items:
                    if not of.streams or isinstance(item, TaskResult | Response):
                        self.output = item
                    elif foreground:
                        if not is_token(item):
                            self._streamed.append(item)
                        elif recorder.recovers and item.full_message_id:
                            of.tokens[item.full_message_id].append(item)
                        for news in () if holds else of.transcript.show([item]):
                            yield news
        except RuntimeError as error:
            failure = error
        else:
            return
        finally:
            if foreground:
                of.hold(True)
                self._note_whether_replayable(recorder)
            else:  # nothing was saved, so no further re-run can keep this one's work
                for frame in set(self._root.walk()) - kept:
                    frame.recording = None
        raise self._cause_of(failure)

    def reach(self, step_ids: Collection[str]) -> set[str]:
        return self._root.reach(set(step_ids))

    def barriers(self) -> Sequence[Barrier]:
        return self._of.barriers

    def obstacle(self) -> str | None:
        token = self._of.invoked.argument(1, "cancellation_token")
        owners = [saved.part.owner for saved in self._of.archive.start.values()]
        if (
            self._attempt.stopped_from_outside
            or (token is not None and token.is_cancelled())
            or any(map(parts.is_told_to_stop, owners))
        ):
            return "the run was stopped from outside"
        return _SHARED if self._of.archive.shared else None

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        clones = clones_of(self._of.invoked.owner) if background else None
        if background and clones is None:
            raise RuntimeError("the app can no longer be copied")
        return type(self)(self._of, self._root.reopened(set(redo)), self, clones)

    def withdrawal(self) -> Iterable[Any]:
        self._withdrawn = True
        if not self._attempt.recorder.settings.holds:
            self._of.transcript.rewind(self._attempt.recorder.number)
        return ()

    async def adopt(self) -> Iterable[Any]:
        of, displaced, self._displaced = self._of, self._displaced, False
        if displaced:
            if of.archive.shared:
                raise RuntimeError(_SHARED)
            await state.restore([*of.archive.start.values(), *self._left])
        recorder = self._attempt.recorder
        of.spent = recorder.spent() if recorder.ended and not displaced else None
        news = []
        if self._withdrawn or recorder.settings.holds:
            news = of.transcript.show(self._streamed, of.tokens)
        of.result = of.transcript.as_shown(self.output)
        if (recovery := recorder.settings.recover) and recovery.late and not recorder.unsound:
            with recorder.observing():
                self._left = await self._save_all()
        return [*news, *of.transcript.notice()]

    def record(self) -> InProcess:
        return InProcess((self._of, self))

    async def is_as_it_left_it(self) -> bool:
        then, now = self._left, await self._save_all()
        return [s.snapshot.restore() for s in then] == [s.snapshot.restore() for s in now]

    async def _save_all(self) -> list[Saved]:
        archive = self._of.archive
        return [await archive.save(saved.part) for saved in archive.start.values()]

    async def _prepare(self, recorder: Recorder) -> Scope:
        of, background = self._of, self._clones is not None
        attempt = self._attempt = AttemptContext(
            recorder=recorder,
            archive=of.archive if recorder.recovers and not background else None,
            origins=dict(of.origins) if background else of.origins,
            barriers=[] if background else of.barriers,
            clones=self._clones,
            host=of.call.host,
            authors={step.id: step.agent for step in recorder.steps if step.kind == "agent"},
        )
        root = Scope(attempt, self._root)
        if self._earlier is None:
            with recorder.observing():
                self._record_task(recorder)
                if of.spent:
                    recorder.presume(of.spent)
            await root.touch(of.invoked.owner)
        else:
            if not background:
                await self._earlier._step_aside(attempt)
            await restore_or_end(attempt, self._start())
        root.begin_from(of.task_steps)
        return root

    def _start(self) -> list[Saved]:
        start = self._of.archive.start.values()
        return [s for s in start if self._clones is None or id(s.part.owner) in self._clones]

    async def _step_aside(self, following: AttemptContext) -> None:
        archive = self._of.archive
        with following.recorder.observing():
            if not archive.shared:
                # Later executions may have run since, and reached more parts.
                self._left = self._left or await self._save_all()
                self._displaced = True
                return
        raise following.end(_SHARED if archive.shared else "the state could not be saved")

    def _record_task(self, recorder: Recorder) -> None:
        for message in self._of.task:
            step = recorder.record(recorder.draft("user", content_of(message), kind="user"))
            self._of.task_steps.append(step.id)
            if not isinstance(message, str):
                self._of.origins[message.id] = (step.id,)

    def _note_whether_replayable(self, recorder: Recorder) -> None:
        recovery = recorder.settings.recover
        wanted = recovery and (recovery.replay or recovery.shadow)
        if self._earlier is None and wanted and not recorder.unsound:
            clones = clones_of(self._of.invoked.owner) or {}
            self.replayable = all(owner in clones for owner, _ in self._of.archive.start)

    def _cause_of(self, error: RuntimeError) -> Exception:
        """A team's error holds a whole traceback, which makes a poor reason for a model to read."""
        for cause in self._attempt.errors:
            if tells_of(error, cause):
                self._of.reported_as.append((cause, error))
                return cause
        return error
