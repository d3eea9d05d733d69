"""The shapes in which a graph streams, for the few chunks that riskwake reads or adds."""

from collections.abc import Mapping
from typing import Any


class ChunkFormat:
    def __init__(self, default_mode: str, options: Mapping[str, Any]) -> None:
        mode = options.get("stream_mode") or default_mode
        self._modes = [mode] if isinstance(mode, str) else list(mode)
        self._names_mode = isinstance(mode, list)
        self._names_graph = bool(options.get("subgraphs"))
        self._typed = options.get("version") == "v2"

    def is_state(self, chunk: Any) -> bool:
        """Whether it is a `values` chunk of the root graph."""
        if self._typed:
            return chunk["type"] == "values" and not chunk["ns"]
        if self._names_graph and chunk[0]:
            return False
        return bool(chunk[-2] == "values") if self._names_mode else self._modes == ["values"]

    def custom(self, **notice: Any) -> list[Any]:
        """Only for those who asked for `custom` chunks: other consumers expect a fixed shape."""
        if "custom" not in self._modes:
            return []
        data = {"riskwake": notice}
        if self._typed:
            return [{"type": "custom", "ns": (), "data": data}]
        parts = [(), "custom"][not self._names_graph : 1 + self._names_mode]
        return [(*parts, data) if parts else data]
