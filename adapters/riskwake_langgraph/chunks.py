"""The shapes in which a graph streams, for the chunks that riskwake reads or adds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from riskwake_langgraph.internals import INTERRUPT


class Chunk(NamedTuple):
    mode: str
    graph: str
    """The namespace of the subgraph that sent it; empty for the root."""
    data: Any
    raw: Any

    @property
    def is_state(self) -> bool:
        """Whether it tells the root graph's whole state, and so outdates the last of its mode."""
        if self.mode == "debug":
            return not self.graph and self.data.get("type") == "checkpoint"
        return not self.graph and self.mode in ("values", "checkpoints")


class ChunkFormat:
    def __init__(self, default_mode: str, options: Mapping[str, Any]) -> None:
        mode = options.get("stream_mode") or default_mode
        self.modes = [mode] if isinstance(mode, str) else list(mode)
        self._names_mode = isinstance(mode, list)
        self._names_graph = bool(options.get("subgraphs"))
        self._typed = options.get("version") == "v2"

    def read(self, raw: Any) -> Chunk:
        if self._typed:
            return Chunk(raw["type"], "|".join(raw["ns"]), raw["data"], raw)
        return Chunk(
            raw[-2] if self._names_mode else self.modes[0],
            "|".join(raw[0]) if self._names_graph else "",
            raw[-1] if self._names_graph or self._names_mode else raw,
            raw,
        )

    def is_question(self, chunk: Chunk) -> bool:
        """Whether it tells of an interrupt."""
        if self._typed and chunk.raw.get("interrupts"):
            return True
        return isinstance(chunk.data, dict) and INTERRUPT in chunk.data

    def chunks(self, mode: str, data: Any) -> list[Any]:
        """One, or none for those who did not ask for this mode: they expect a fixed shape."""
        if mode not in self.modes:
            return []
        if self._typed:
            interrupts = {"interrupts": ()} if mode == "values" else {}
            return [{"type": mode, "ns": (), "data": data, **interrupts}]
        parts = [(), mode][not self._names_graph : 1 + self._names_mode]
        return [(*parts, data) if parts else data]
