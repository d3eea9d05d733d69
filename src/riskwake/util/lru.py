"""A mapping that forgets its oldest entries."""

import math
import threading
from collections import OrderedDict
from typing import Generic, TypeVar

Value = TypeVar("Value")


class LRU(Generic[Value]):
    def __init__(self, size: int, max_bytes: float = math.inf) -> None:
        self._size, self._max_bytes, self._lock = size, max_bytes, threading.Lock()
        self._entries: OrderedDict[str, tuple[Value, int]] = OrderedDict()
        self._bytes = 0

    def put(self, key: str, value: Value, size: int = 0) -> None:
        """`size` is in bytes. The newest entry stays, however large it is."""
        with self._lock:
            self._bytes += size - self._entries.get(key, (None, 0))[1]
            self._entries[key] = value, size
            self._entries.move_to_end(key)
            while len(self._entries) > (1 if self._bytes > self._max_bytes else self._size):
                self._bytes -= self._entries.popitem(last=False)[1][1]

    def get(self, key: str) -> Value | None:
        return self._entries.get(key, (None, 0))[0]

    def pop(self, key: str) -> Value | None:
        with self._lock:
            value, size = self._entries.pop(key, (None, 0))
            self._bytes -= size
            return value
