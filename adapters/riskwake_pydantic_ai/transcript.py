"""What a stream's consumer has been shown. Events have no ids, so their order tells."""

import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any


@dataclass(eq=False)
class Batch:
    """The chunks of one stage of an execution, such as a model call, which are kept together."""

    context: Any = None
    chunks: list[Any] = field(default_factory=list)
    steps: frozenset[str] | None = None
    """Those that were recorded since the batch before. None until it is whole."""


def kept_batches(batches: Sequence[Batch], redo: Collection[str]) -> list[Batch]:
    """Those that a fork begins with, and so must not show again."""
    return list(takewhile(lambda b: b.steps is not None and b.steps.isdisjoint(redo), batches))


class Transcript:
    """One for all the executions of a call."""

    def __init__(self) -> None:
        self.shown: list[Batch] = []

    def rewind(self, batches: Sequence[Batch]) -> list[Batch]:
        """Takes back, and returns, what was shown and is not among these."""
        same = sum(map(operator.is_, self.shown, batches))
        withdrawn, self.shown = self.shown[same:], self.shown[:same]
        return withdrawn

    def catch_up(self, batches: Sequence[Batch]) -> list[Batch]:
        """After `rewind`: those that have yet to be shown."""
        news, self.shown = batches[len(self.shown) :], list(batches)
        return list(news)
