"""Passes one execution's stream on, so that the consumer ends up with the result that stands."""

from typing import Any

from riskwake_langgraph.chunks import ChunkFormat


class Relay:
    def __init__(self, format: ChunkFormat, earlier: "Relay | None" = None) -> None:
        self._format, self._is_rerun = format, earlier is not None
        self._states: dict[int, Any] = earlier._states if earlier else {}
        """The last `values` chunk of each attempt."""
        self._held: list[Any] = []
        self._withdrawn = False

    def following(self) -> "Relay":
        return Relay(self._format, self)

    def passes(self, attempt: int, chunk: Any) -> bool:
        """A re-run's interrupt waits until the re-run stands, since `invoke` returns them all."""
        if self._format.is_state(chunk):
            self._states[attempt] = chunk
        if self._held or (self._is_rerun and self._format.is_question(chunk)):
            self._held.append(chunk)
        return not self._held

    def withdraw(self, attempt: int, nodes: list[str]) -> list[Any]:
        """A second time, a new re-run goes on from this execution, and keeps more of it."""
        again = self._notice(event="reinstated", attempt=attempt) if self._withdrawn else []
        self._withdrawn = True
        return again + self._notice(event="withdrawn", attempt=attempt, nodes=nodes)

    def conclude(self, attempt: int, output: Any) -> list[Any]:
        """The last chunks, once it is decided that this execution stands."""
        chunks = self._held
        if self._withdrawn:
            chunks = self._notice(event="reinstated", attempt=attempt)
            chunks += [self._states[attempt]] if attempt in self._states else []
        if self._states and attempt not in self._states:  # it wrote no key of the output
            chunks += self._format.chunks("values", output)
        return chunks

    def _notice(self, **notice: Any) -> list[Any]:
        return self._format.chunks("custom", {"riskwake": notice})
