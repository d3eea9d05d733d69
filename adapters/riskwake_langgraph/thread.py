"""The thread that a call runs on: where the call found it, and what its history says."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR
from langgraph.constants import START

from riskwake.replay.copies import Copy

Saver = BaseCheckpointSaver[Any]


async def ask(saver: Saver, is_async: bool, method: str, *args: Any) -> Any:
    """Some savers have only their sync methods, and others only their async ones."""
    if is_async:
        return await getattr(saver, f"a{method}")(*args)
    return getattr(saver, method)(*args)


def namespace_of(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def address(config: RunnableConfig, checkpoint_id: str | None) -> RunnableConfig:
    """The app's own keys stay, since a checkpointer may read one, such as a tenant's id."""
    configurable = config["configurable"]
    where = {k: v for k, v in configurable.items() if not str(k).startswith(("__", "checkpoint_"))}
    where |= {"thread_id": str(configurable["thread_id"]), "checkpoint_ns": namespace_of(config)}
    return {"configurable": where | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}


class Pause(NamedTuple):
    marks: list[str]
    """Where a run can have paused: at the head, or before a person's edits to it."""
    likely: bool
    """False if the thread is new or stopped at an error, so that no paused run is on its way."""


@dataclass
class Thread:
    saver: Saver
    config: RunnableConfig
    heads: dict[str | None, Copy[CheckpointTuple | None]] = field(default_factory=dict)
    """The checkpoints that the call could start from: by id, and None for the latest."""
    left_at: str | None = None
    """The checkpoint that this call last saved."""
    written_by: int = 0
    """The number of the last re-run that has begun to save."""
    memories: dict[str, RunnableConfig] = field(default_factory=dict)
    """The subgraphs whose lasting state this call changed, by namespace."""

    async def read(
        self, is_async: bool, checkpoint_id: str | None = None
    ) -> CheckpointTuple | None:
        config = address(self.config, checkpoint_id)
        saved: CheckpointTuple | None = await ask(self.saver, is_async, "get_tuple", config)
        return saved

    async def has_moved(self, is_async: bool) -> bool:
        """Whether another call has written to it since this one did."""
        latest = await self.read(is_async)
        return latest is not None and latest.checkpoint["id"] != self.left_at

    async def pause(self, is_async: bool) -> Pause:
        marks, failed = [], False
        async for saved in self._lineage(is_async):
            marks.append(saved.checkpoint["id"])
            failed |= any(channel == ERROR for _, channel, _ in saved.pending_writes or ())
            if saved.metadata.get("source") != "update":
                break
        return Pause(marks, likely=bool(marks) and not failed)

    async def first_input(self, is_async: bool) -> Any:
        """What the present turn began with, if the checkpointer kept it."""
        async for saved in self._lineage(is_async):
            if saved.metadata.get("source") == "input":
                return saved.checkpoint["channel_values"].get(START)
        return None

    async def _lineage(self, is_async: bool) -> AsyncIterator[CheckpointTuple]:
        saved = await self.read(is_async)
        while saved is not None:
            yield saved
            if (parent := saved.parent_config) is None:
                return
            saved = await self.read(is_async, parent["configurable"]["checkpoint_id"])
