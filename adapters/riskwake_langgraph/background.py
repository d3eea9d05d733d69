"""A graph for replays and shadow trials, which must leave the app's cache and store alone."""

from collections.abc import Iterable

from langgraph.store.base import BaseStore, Op, PutOp, Result

from riskwake.adapter import AttemptEnded, Recorder
from riskwake_langgraph.internals import Graph


def in_background(graph: Graph, recorder: Recorder) -> Graph:
    store = None if graph.store is None else _ReadOnly(graph.store, recorder)
    return graph.copy({"cache": None, "store": store})


class _ReadOnly(BaseStore):
    def __init__(self, store: BaseStore, recorder: Recorder) -> None:
        self._store, self._recorder = store, recorder
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._store.batch(self._reads(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._store.abatch(self._reads(ops))

    def _reads(self, ops: Iterable[Op]) -> list[Op]:
        ops = list(ops)
        if any(isinstance(op, PutOp) for op in ops):
            self._recorder.ended = "it would write to the graph's store"
            raise AttemptEnded(self._recorder.ended)
        return ops
