"""The app's checkpointer as it was before the call.

A re-run's checkpoints wait in memory, so that one that fails leaves nothing behind. Once it has
changed the world, the first result can no longer be returned: they are then saved, and all later
ones go straight to the checkpointer, as the bare app's do.
"""

import asyncio
import inspect
import threading
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from riskwake.recover.calling import complete
from riskwake.replay.copies import CopyPool
from riskwake_langgraph.internals import checkpoint_like
from riskwake_langgraph.thread import Saver, Thread, address, ask, namespace_of

# A sync subgraph may be holding up the very loop on which the backlog is being saved.
_SYNC_WAIT_SECONDS = 5


class _Write(NamedTuple):
    method: str
    config: RunnableConfig
    frozen: Any

    @property
    def arguments(self) -> list[Any]:
        return [CopyPool.thaw(argument) for argument in self.frozen]


class RewoundSaver(Saver):
    """For the re-run `number`.

    Args:
        bounds: By node, the root checkpoint after which its subgraph's state is void.
        must_save: Whether the re-run has changed the world.
    """

    def __init__(
        self, thread: Thread, number: int, bounds: Mapping[str, str], must_save: Callable[[], bool]
    ) -> None:
        super().__init__(serde=thread.saver.serde)
        self._thread, self._real, self._number = thread, thread.saver, number
        self._bounds, self._must_save = bounds, must_save
        self._pool = CopyPool()
        self._backlog: deque[_Write] = deque()
        self._checkpoints: dict[tuple[str, str], _Write] = {}
        self._writes: defaultdict[tuple[str, str], list[_Write]] = defaultdict(list)
        self._latest: dict[str, str] = {}
        self._takes_path = "task_path" in inspect.signature(self._real.put_writes).parameters
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._writes_through = self._overtaken = False

    async def commit(self, is_async: bool) -> None:
        """Makes the re-run the thread's state, with the subgraphs that it left alone as before."""
        for memory in list(self._thread.memories.values()):
            if self._bound(memory) and namespace_of(memory) not in self._latest:
                saved = await ask(self, is_async, "get_tuple", memory)
                parent = saved.config if saved else memory
                await ask(self, is_async, "put", parent, *checkpoint_like(saved), {})
        await self._save_backlog(is_async)
        if not self._writes_through:
            raise RuntimeError("another call changed the thread during the recovery")

    async def _save_backlog(self, is_async: bool) -> None:
        if is_async:
            while not self._saving.acquire(blocking=False):
                await asyncio.sleep(0.002)
        elif not self._saving.acquire(timeout=_SYNC_WAIT_SECONDS):
            return
        try:
            if not (self._overtaken or self._thread.written_by == self._number):
                self._overtaken = await self._thread.has_moved(is_async)
            while not self._overtaken and (write := self._oldest()):
                await self._save(is_async, write.method, write.config, *write.arguments)
                self._backlog.popleft()
        finally:
            self._saving.release()

    def _oldest(self) -> _Write | None:
        with self._lock:
            if self._backlog:
                return self._backlog[0]
            self._writes_through = True
            self._checkpoints, self._writes, self._pool = {}, defaultdict(list), CopyPool()
            return None

    async def _save(self, is_async: bool, method: str, config: RunnableConfig, *args: Any) -> None:
        self._thread.written_by = self._number
        await ask(self._real, is_async, method, config, *args)
        if method == "put" and not namespace_of(config):
            self._thread.left_at = args[0]["id"]

    async def _write(self, is_async: bool, method: str, config: RunnableConfig, *args: Any) -> None:
        namespace = namespace_of(config)
        with self._lock:
            if method == "put":
                self._latest[namespace] = max(args[0]["id"], self._latest.get(namespace, ""))
            if not (writes_through := self._writes_through):
                write = _Write(method, config, [self._pool.freeze(argument) for argument in args])
                self._backlog.append(write)
                if method == "put":
                    self._checkpoints[namespace, args[0]["id"]] = write
                else:
                    self._writes[namespace, config["configurable"]["checkpoint_id"]].append(write)
        if writes_through:
            await self._save(is_async, method, config, *args)
        elif self._must_save():
            await self._save_backlog(is_async)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        complete(self._write(False, "put", config, checkpoint, metadata, new_versions))
        return address(config, checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await self._write(True, "put", config, checkpoint, metadata, new_versions)
        return address(config, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        complete(
            self._write(False, "put_writes", config, [*writes], *self._task(task_id, task_path))
        )

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._write(True, "put_writes", config, [*writes], *self._task(task_id, task_path))

    def _task(self, task_id: str, task_path: str) -> tuple[str, ...]:
        # A saver written before task paths existed does not take one.
        return (task_id, task_path) if self._takes_path else (task_id,)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return complete(self._read(False, config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._read(True, config)

    async def _read(self, is_async: bool, config: RunnableConfig) -> CheckpointTuple | None:
        namespace, wanted = namespace_of(config), config["configurable"].get("checkpoint_id")
        checkpoint_id = wanted or self._latest.get(namespace)
        if waiting := self._waiting(config, checkpoint_id):
            return waiting
        if not namespace and checkpoint_id in self._thread.heads:
            return self._thread.heads[checkpoint_id].restore()
        if checkpoint_id is None and (before := self._bound(config)):
            if is_async:
                earlier = [each async for each in self._real.alist(config, before=before, limit=1)]
            else:
                earlier = [*self._real.list(config, before=before, limit=1)]
            return earlier[0] if earlier else None
        config = config if checkpoint_id == wanted else address(config, checkpoint_id)
        saved: CheckpointTuple | None = await ask(self._real, is_async, "get_tuple", config)
        return saved

    def _waiting(self, config: RunnableConfig, checkpoint_id: str | None) -> CheckpointTuple | None:
        with self._lock:
            key = namespace_of(config), checkpoint_id or ""
            put, writes = self._checkpoints.get(key), [*self._writes.get(key, ())]
        if put is None:
            return None
        checkpoint, metadata, _ = put.arguments
        by_task = {task: values for values, task, *_ in (write.arguments for write in writes)}
        parent_id = put.config["configurable"].get("checkpoint_id")
        return CheckpointTuple(
            address(config, checkpoint_id),
            checkpoint,
            metadata,
            address(config, parent_id) if parent_id else None,
            [(task, *write) for task, values in by_task.items() for write in values],
        )

    def _bound(self, config: RunnableConfig) -> RunnableConfig | None:
        """Only a subgraph that keeps its state between calls has a namespace without task ids."""
        bound = self._bounds.get(namespace_of(config).partition("|")[0])
        return None if bound is None else {"configurable": {"checkpoint_id": bound}}

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._real.get_next_version(current, channel)

    def with_allowlist(self, extra_allowlist: Any) -> Saver:
        return self  # the real saver has it already

    def get_transcript(self, **kwargs: Any) -> Any:
        return self._real.get_transcript(**kwargs)

    async def aget_transcript(self, **kwargs: Any) -> Any:
        return await self._real.aget_transcript(**kwargs)

    def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        return self._real.alist(*args, **kwargs)

    def list(self, *args: Any, **kwargs: Any) -> Iterator[CheckpointTuple]:
        return self._real.list(*args, **kwargs)
