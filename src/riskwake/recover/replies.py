"""The replies of discarded steps, for a re-run that sends the very same request again."""

import threading
from collections.abc import Collection, Hashable
from contextlib import suppress
from typing import Any, NamedTuple


class _Exchange(NamedTuple):
    key: Hashable
    request: Any
    reply: Any


class RecordedReplies:
    """Each answers one call, so that an app that samples twice still gets two replies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_step: dict[str, _Exchange] = {}
        self._discarded: dict[Hashable, list[_Exchange]] = {}

    def add(self, step_id: str, key: Hashable, request: Any, reply: Any) -> None:
        """Requests are compared with `==`, and only where their keys are equal."""
        with self._lock:
            self._by_step[step_id] = _Exchange(key, request, reply)

    def roll_back(self, step_ids: Collection[str]) -> None:
        with self._lock:
            self._discarded = {}
            for step_id, exchange in self._by_step.items():
                if step_id in step_ids:
                    self._discarded.setdefault(exchange.key, []).append(exchange)

    def take(self, key: Hashable, request: Any) -> Any:
        """None if no discarded step had that request."""
        with self._lock:
            for position, exchange in enumerate(waiting := self._discarded.get(key, [])):
                with suppress(Exception):  # as when arrays are compared
                    if exchange.request == request:
                        return waiting.pop(position).reply
        return None
