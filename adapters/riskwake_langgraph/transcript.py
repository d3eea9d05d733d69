"""What an execution has streamed, with what its kept tasks streamed when they ran."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, Self, TypeVar

from riskwake_langgraph.frames import Frame

Item = TypeVar("Item")
Source = tuple[int, str]
"""An attempt's number, and the namespace of a task that ran in it."""


class Sources:
    """For each task of one execution, where it and its descendants ran."""

    def __init__(self, earlier: Self | None = None) -> None:
        self._by_task: dict[Hashable, list[Source]] = dict(earlier._by_task) if earlier else {}
        self.kept: list[Source] = []
        """Those of all the tasks that were answered from an earlier attempt."""

    def begin(self, frame: Frame, source: Source) -> list[Source]:
        """Notes a task. If it is kept, gives the sources that it stands for."""
        path, kept = _path(frame), frame.replay is not None
        if not kept:
            self._by_task[path] = [source]
        own = self.of(frame)
        for depth in range(2, len(path)):
            self._by_task.setdefault(path[:depth], []).extend(own)
        self.kept.extend(own if kept else ())
        return own if kept else []

    def of(self, frame: Frame) -> list[Source]:
        return self._by_task.get(_path(frame), [])


class Archive(Generic[Item]):
    """The items of all the attempts of one call, by their source."""

    def __init__(self) -> None:
        self._items: defaultdict[Source, list[tuple[int, Item]]] = defaultdict(list)
        self._count = itertools.count()

    def add(self, attempt: int, namespace: str, item: Item) -> None:
        task, _, last = namespace.rpartition("|")  # a task's second subgraph has a number
        self._items[attempt, task if last.isdecimal() else namespace].append(
            (next(self._count), item)
        )

    def of(self, sources: Iterable[Source]) -> list[Item]:
        found = dict(pair for source in sources for pair in self._items.get(source, ()))
        return [found[position] for position in sorted(found)]


def _path(frame: Frame) -> tuple[Hashable, ...]:
    return tuple(each.key for each in frame.lineage())[::-1]
