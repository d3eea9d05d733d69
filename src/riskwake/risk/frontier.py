"""The agent steps that no later agent step builds on: the run's answer so far."""

import heapq
from collections.abc import Sequence


class Frontier:
    """Tracks their highest risk, at amortised logarithmic cost a step."""

    def __init__(self) -> None:
        self._riskiest_first: list[tuple[float, int]] = []
        self._built_on: set[int] = set()
        self._passes_through: dict[int, Sequence[int]] = {}

    def add(self, index: int, parents: Sequence[int], risk: float, *, is_agent: bool) -> float:
        """Notes the next step, and returns the frontier's highest risk."""
        if is_agent:
            self._built_on |= self._ancestors(parents)
            heapq.heappush(self._riskiest_first, (-risk, index))
            while self._riskiest_first[0][1] in self._built_on:
                heapq.heappop(self._riskiest_first)
        else:
            self._passes_through[index] = parents
        return -self._riskiest_first[0][0] if self._riskiest_first else 0.0

    def _ancestors(self, parents: Sequence[int]) -> set[int]:
        found: set[int] = set()
        stack = list(parents)
        while stack:
            index = stack.pop()
            if index not in found and index not in self._built_on:
                found.add(index)
                stack.extend(self._passes_through.get(index, ()))
        return found
