"""`astream_events`, whose events come from callbacks and so pass no relay."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from riskwake_langgraph.transcript import Archive, Source

Event = dict[str, Any]
# LangGraph keeps keys with this prefix out of checkpoints and streams.
KEY = "__pregel_riskwake_events"


@dataclass
class EventRelay:
    """A call's executions tell it what became of them."""

    holds: bool
    standing: int | None = None
    kept: dict[int, list[Source]] = field(default_factory=dict)
    """By attempt, where its kept tasks had run."""
    _notices: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    """Each with the attempt whose events it follows."""
    _events: defaultdict[int, list[Event]] = field(default_factory=lambda: defaultdict(list))
    _archive: Archive[Event] = field(default_factory=Archive)

    def notify(self, data: dict[str, Any]) -> None:
        self._notices.append((max(self.kept), data))

    async def relay(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
        try:
            async with aclosing(events):
                async for event in events:
                    for news in self._passing(event):
                        yield news
        except Exception:
            for news in self._last():
                yield news
            raise
        for news in self._last():
            yield news

    def _passing(self, event: Event) -> Iterator[Event]:
        if not self.kept:  # the call is part of another run, which decides for it
            yield event
            return
        metadata = event.get("metadata") or {}
        attempt = metadata.get("riskwake_attempt", 0)
        if attempt not in self._events:
            yield from self._told(before=attempt)
        self._events[attempt].append(event)
        self._archive.add(attempt, metadata.get("langgraph_checkpoint_ns", ""), event)
        if not self.holds:
            yield event

    def _last(self) -> list[Event]:
        if self.holds:
            return [] if self.standing is None else self._of(self.standing)
        return list(self._told(before=None))

    def _told(self, before: int | None) -> Iterator[Event]:
        while self._notices and (before is None or self._notices[0][0] < before):
            _, data = self._notices.pop(0)
            start = next(iter(self._events[data["attempt"]]), {})
            ids = {"run_id": start.get("run_id", ""), "tags": [], "metadata": {}, "parent_ids": []}
            yield {"event": "on_custom_event", "name": "riskwake", "data": data, **ids}
            if data["event"] == "reinstated":
                yield from self._of(data["attempt"])

    def _of(self, attempt: int) -> list[Event]:
        own = self._events[attempt]
        opening = 1 if own and not own[0].get("parent_ids") else 0
        return [*own[:opening], *self._archive.of(self.kept.get(attempt, ())), *own[opening:]]
