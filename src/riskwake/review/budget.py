"""The tokens that may be spent, in all or in any one hour."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from riskwake.review.chat_replies import NoReply


class OverBudget(NoReply):
    """The request was not sent."""


@dataclass
class Reservation:
    made: float
    tokens: int
    expired: bool = False


class Budget:
    """Safe to share between threads."""

    def __init__(self, tokens: float = math.inf, *, hourly: bool = False) -> None:
        self._limit, self._hourly = tokens, hourly
        self._lock = threading.Lock()
        self._entries: deque[Reservation] = deque()
        self._spent = 0

    @property
    def spent(self) -> int:
        with self._lock:
            self._expire()
            return self._spent

    def reserve(self, tokens: int) -> Reservation:
        with self._lock:
            self._expire()
            if self._spent + tokens > self._limit:
                period = " an hour" * self._hourly
                raise OverBudget(f"its budget of {self._limit:,} tokens{period} is spent")
            entry = Reservation(time.monotonic(), tokens)
            self._spent += tokens
            if self._hourly:
                self._entries.append(entry)
            return entry

    def settle(self, entry: Reservation, tokens: int) -> None:
        with self._lock:
            if not entry.expired:
                self._spent += tokens - entry.tokens
                entry.tokens = tokens

    def _expire(self) -> None:
        while self._entries and self._entries[0].made < time.monotonic() - 3600:
            entry = self._entries.popleft()
            entry.expired = True
            self._spent -= entry.tokens
