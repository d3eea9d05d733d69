"""The record of an execution: a tree of its turns, model calls and tool calls."""

from collections.abc import Hashable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, slots=True)
class Frame:
    kind: str
    name: Hashable = ""
    """With `kind`, what a re-run knows it by."""
    parallel: bool = False
    """It does not depend on parallel frames next to it."""
    resumable: bool = False
    """Running it again asks for the same children, so those before a suspect can be kept."""
    children: list["Frame"] = field(default_factory=list)
    steps: set[str] = field(default_factory=set)
    """Its own and its descendants'."""
    tails: tuple[str, ...] = ()
    """The steps that its result stands for."""
    speaker: int | None = None
    recording: Any = None
    """Set once it has finished. A re-run answers from it, and never changes it."""
    finished_at: int | None = None

    def reach(self, targets: Set[str]) -> set[str]:
        """The steps that are lost if these are done again."""
        if outside := targets - self.steps:  # such as the task, which precedes all
            return {*outside, *self.steps}
        return self.steps - self.reopened(targets).steps

    def reopened(self, redo: Set[str]) -> "Frame":
        """An unfinished copy with only the work that precedes these steps, or runs beside them."""
        children = []
        for wave in self._waves() if self.resumable else ():
            stale = [c for c in wave if c.recording is None or not c.steps.isdisjoint(redo)]
            children += [child.reopened(redo) if child in stale else child for child in wave]
            if stale:
                break
        return Frame(
            self.kind,
            self.name,
            self.parallel,
            self.resumable,
            children,
            steps=set().union(*(child.steps for child in children)),
            finished_at=self.finished_at,
        )

    def walk(self) -> Iterator["Frame"]:
        for child in self.children:
            yield from child.walk()
        yield self

    def _waves(self) -> Iterator[list["Frame"]]:
        wave: list[Frame] = []
        for child in self.children:
            if wave and not (child.parallel and wave[-1].parallel):
                yield wave
                wave = []
            wave.append(child)
        if wave:
            yield wave
