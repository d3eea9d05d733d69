"""Edges for conversations in which everyone sees everything."""

from collections import defaultdict, deque

from riskwake.model.step import Edge, Kind, ToolCall

# Someone who joins late reads the whole history; older messages reach them through newer ones.
MAX_NEW_MESSAGES = 32


class Broadcast:
    """Infers each message's parents from who has spoken so far."""

    def __init__(self) -> None:
        self._recent: deque[tuple[int, str]] = deque(maxlen=MAX_NEW_MESSAGES)
        self._count = 0
        self._last_turn: dict[str, tuple[int, str]] = {}
        self._callers: defaultdict[str, deque[str]] = defaultdict(deque)

    def add(
        self, step_id: str, agent: str, kind: Kind, calls: tuple[ToolCall, ...] = ()
    ) -> tuple[Edge, ...]:
        """Notes the next message, and returns its edges."""
        edges = self._edges(agent, kind)
        turn = (self._count, step_id)
        self._count += 1
        self._recent.append(turn)
        if kind != "tool":
            self._last_turn[agent] = turn
            if calls:
                self._callers.clear()
        for call in calls:
            self._callers[call.name].append(step_id)
        return edges

    def _edges(self, agent: str, kind: Kind) -> tuple[Edge, ...]:
        if kind == "user":
            return ()  # a person's words are their own
        if kind == "tool":
            if callers := self._callers.get(agent):
                return (Edge(parent=callers.popleft(), evidence="call"),)
            speaker = max(self._last_turn.values(), default=None)
            return (Edge(parent=speaker[1], evidence="inferred"),) if speaker else ()
        own = self._last_turn.get(agent)
        new = [turn for turn in self._recent if own is None or turn > own]
        return tuple(Edge(parent=i, evidence="inferred") for _, i in ([own] if own else []) + new)
