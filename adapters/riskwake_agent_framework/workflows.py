"""One execution of a workflow."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import WorkflowEvent, WorkflowException, WorkflowRunState

from riskwake.adapter import Journal, Watcher
from riskwake.recover.calling import Awaiting
from riskwake.replay.classes import is_a
from riskwake.replay.late import MOVED_ON, InProcess, LateRepair
from riskwake_agent_framework.checkpoints import SPENT, RerunStorage, SavedWorkflow, storage_of
from riskwake_agent_framework.execution import Execution, Invocation
from riskwake_agent_framework.executors import runner_of, watching_executors
from riskwake_agent_framework.messages import words

BUSY = "Workflow is already running; concurrent runs are not allowed on the same instance."
_ENDINGS = ("request_info", "executor_failed", "failed")

_last_calls: WeakKeyDictionary[Any, object] = WeakKeyDictionary()
"""By runner, something that only its latest call has."""


class WorkflowExecution(Execution):
    name = "workflow"
    _storage: Any = None
    _spent: str | None = None
    """What the unfinished re-run that this call resumes must not repeat."""
    _at_start: SavedWorkflow
    _at_end: SavedWorkflow
    _rerun_storage: RerunStorage | None = None

    @classmethod
    async def open(cls, watcher: Watcher, of: Invocation) -> "WorkflowExecution":
        workflow, execution, runner = of.app, cls(of), runner_of(of.app)
        assert runner is not None
        _last_calls[runner] = of.sessions
        execution._storage = of.options.get("checkpoint_storage") or storage_of(workflow)
        pending, spent = await runner.get_pending_request_info_events(), None
        if checkpoint_id := of.options.get("checkpoint_id"):
            with suppress(Exception):  # the workflow will say what is wrong
                checkpoint = await execution._storage.load(checkpoint_id)
                pending, spent = (
                    checkpoint.pending_request_info_events,
                    checkpoint.metadata.get(SPENT),
                )
        responses: Mapping[str, Any] = of.options.get("responses") or {}
        answers = [words(answer) for answer in responses.values()]
        of.said = words(of.input) if not answers else answers[0] if len(answers) == 1 else answers
        thread, mark = watcher.conversation(workflow.id), _mark(pending.values())
        input = responses if of.input is None else of.input
        begin = partial(watcher.open, input, task=of.said or None, thread_id=thread)
        if of.input is not None or (responses and mark is None):
            of.call = begin()
        else:
            resume = partial(begin, resumes=[mark] if mark else [], wait=thread != workflow.id)
            of.call, execution._spent = await Awaiting().offload(resume), spent
        return execution

    @classmethod
    def reopen(cls, of: Invocation, late: LateRepair) -> "WorkflowExecution":
        """A workflow's state is in memory, so only the very one that ran can be repaired."""
        execution = late.record
        if not isinstance(execution, cls) or vars(execution.of.app) is not vars(of.app):
            late.refuse("it was run by another workflow or agent")
        ran = execution.of
        if _last_calls.get(runner_of(of.app)) is not ran.sessions or not all(
            saved.change().is_empty for saved in ran.sessions_at_end
        ):
            late.refuse(MOVED_ON)
        ran.options |= of.options | {"stream": False}
        return execution

    def record(self) -> InProcess:
        return InProcess(self)

    async def arguments(self, journal: Journal) -> dict[str, Any]:
        recorder = journal.recorder
        if not recorder.recovers:
            return {}
        if not self.is_first:
            await self._at_start.restore()
        else:
            if self._spent:
                recorder.presume(self._spent)
            self._at_start = await SavedWorkflow.of(self.of.app)
            for _, _, session in self._at_start.sessions:
                self.of.sessions.add(session)
        if self._storage is None:
            return {}
        self._rerun_storage = RerunStorage(self._storage, recorder, holds=not self.is_first)
        return {"checkpoint_storage": self._rerun_storage}

    @contextmanager
    def hooks(self, journal: Journal) -> Iterator[None]:
        try:
            with watching_executors(self.of.app):
                yield
        except WorkflowException as error:
            if str(error) == BUSY:
                journal.recorder.unsound = "another call is running the workflow"
            raise

    async def step_aside(self) -> None:
        self._at_end = await SavedWorkflow.of(self.of.app)
        await super().step_aside()

    async def reinstate(self) -> None:
        await self._at_end.restore_status()
        await self._at_end.restore()
        await super().reinstate()

    async def adopt(self) -> Iterable[Any]:
        chunks = await super().adopt()
        if self._rerun_storage is not None:
            await self._rerun_storage.flush()
        return chunks

    def _begin(self) -> None:
        super()._begin()
        self._rerun_storage = None

    async def pause_mark(self) -> str | None:
        runner = runner_of(self.of.app)
        return _mark((await runner.get_pending_request_info_events()).values()) if runner else None

    def is_ending(self, chunk: Any) -> bool:
        if chunk.type == "status":
            return chunk.state != WorkflowRunState.IN_PROGRESS  # type: ignore[no-any-return]
        return chunk.type in _ENDINGS

    def update_in(self, chunk: Any) -> Any:
        return chunk.data

    def notice(self, details: dict[str, Any]) -> WorkflowEvent[Any]:
        return WorkflowEvent("withdrawn", data=details)  # type: ignore[arg-type]


def _mark(pending: Iterable[WorkflowEvent[Any]]) -> str | None:
    """A hand-off that waits for the user's next message has ended its run, and is not paused."""
    ids = (event.request_id for event in pending if not is_a(event.data, "HandoffAgentUserRequest"))
    return min(ids, default=None)
