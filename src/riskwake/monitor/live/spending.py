"""Counts the tokens of the model calls that a check makes, which belong to no step."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Spending:
    def __init__(self) -> None:
        self._replies: dict[int, tuple[object, int]] = {}

    def add(self, reply: object, tokens: int) -> None:
        """A reply counts once, though a client that wraps another passes it on."""
        self._replies[id(reply)] = reply, tokens

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self._replies.values())


spending: ContextVar[Spending | None] = ContextVar("riskwake_spending", default=None)
"""While it is set, an adapter adds each model call that it sees."""


@contextmanager
def counted() -> Iterator[Spending]:
    token = spending.set(spent := Spending())
    try:
        yield spent
    finally:
        spending.reset(token)
