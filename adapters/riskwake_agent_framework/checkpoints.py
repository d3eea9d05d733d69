"""A workflow's state: copies of it in memory, and when a re-run may save it."""

from typing import Any

from agent_framework import (
    AgentSession,
    InMemoryCheckpointStorage,
    Workflow,
    WorkflowCheckpoint,
    WorkflowExecutor,
    WorkflowRunState,
)

from riskwake.adapter import Recorder
from riskwake.replay.tool_call import must_save
from riskwake_agent_framework.executors import runner_of
from riskwake_agent_framework.parts import held, workflows_in

SPENT = "riskwake_spent"


class _Enclosing(WorkflowExecutor):
    """The framework saves and restores all of a workflow, without running it, for one of these."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow


class SavedWorkflow:
    def __init__(self, workflow: Workflow, state: dict[str, WorkflowCheckpoint]) -> None:
        self._workflow, self._state, self._status = workflow, state, workflow.status
        self.sessions = [
            (executor, name, session)
            for each in workflows_in(workflow)
            for executor in each.get_executors_list()
            for name, session in held(executor, AgentSession).items()
        ]
        for checkpoint in state.values():  # so that the next one names its real predecessor
            checkpoint.checkpoint_id = workflow.get_last_checkpoint_id()  # type: ignore[assignment]

    @classmethod
    async def of(cls, workflow: Workflow) -> "SavedWorkflow":
        return cls(workflow, await _Enclosing(workflow).on_checkpoint_save())

    async def restore(self) -> None:
        """What the sessions hold is restored apart."""
        await _Enclosing(self._workflow).on_checkpoint_restore(self._state)
        for executor, name, session in self.sessions:  # the app may hold these too
            setattr(executor, name, session)
        for each in workflows_in(self._workflow):
            if runner := runner_of(each):
                await runner.drain_events()  # pending requests, which have been announced

    async def restore_status(self) -> None:
        """`as_agent()` goes by the status, which only a run can set. This one has nothing to do."""
        if self._status not in (self._workflow.status, WorkflowRunState.FAILED):
            await self.restore()
            scratch = InMemoryCheckpointStorage()
            await self._workflow.cancel_pending_requests([], checkpoint_storage=scratch)


def storage_of(workflow: Workflow) -> Any:
    """The one that it was built with."""
    parts = vars(runner_of(workflow)).values()
    return next((part for part in parts if hasattr(part, "list_checkpoint_ids")), None)


class RerunStorage:
    """Keeps a re-run's checkpoints back until it stands, or has changed the world."""

    def __init__(self, storage: Any, recorder: Recorder, *, holds: bool) -> None:
        self._storage, self._recorder, self._holds = storage, recorder, holds
        self._unsaved: WorkflowCheckpoint | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    async def save(self, checkpoint: WorkflowCheckpoint) -> str:
        if self._unsaved is not None:
            checkpoint.previous_checkpoint_id = self._unsaved.previous_checkpoint_id
        if spent := self._recorder.spent():
            checkpoint.metadata[SPENT] = spent
        self._unsaved = checkpoint
        if self._holds and not must_save(self._recorder):
            return checkpoint.checkpoint_id
        self._unsaved = None
        return await self._storage.save(checkpoint)  # type: ignore[no-any-return]

    async def flush(self) -> None:
        if self._unsaved is not None:
            await self._storage.save(self._unsaved)
            self._unsaved = None
