"""Keeps open SQLite files from crossing a fork.

A child would inherit SQLite's belief that it holds the parent's locks, but not the locks. It would
then wait for ever on a write that was under way, or write to a log that the parent has deleted.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlalchemy as sa

_WAIT_SECONDS = 2


class _Gate:
    def __init__(self) -> None:
        self._engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._open: list[int] = []  # the thread of each transaction
        self._forks = 0
        self._stuck = False

    @contextmanager
    def using(self, engine: "sa.Engine") -> Iterator[None]:
        """A fork waits for the block to end, and a new block waits for the fork."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forks or thread in self._open)
            self._engines.add(engine)
            (opened := self._open).append(thread)
        try:
            yield
        finally:
            with self._changed:
                opened.remove(thread)
                self._stuck &= bool(opened)
                self._changed.notify_all()

    def close(self) -> None:
        self._changed.acquire()
        self._forks += 1
        if not self._stuck:  # or a locked store would stall a pool once for each of its workers
            self._stuck = not self._changed.wait_for(lambda: not self._open, _WAIT_SECONDS)
        for engine in self._engines:
            engine.dispose()  # it connects again when it is next used

    def reopen(self) -> None:
        self._forks = max(0, self._forks - 1)  # a signal can cut `close` short
        self._changed.notify_all()
        self._changed.release()


gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gate.close, after_in_parent=gate.reopen, after_in_child=gate.reset)
