"""Work that the app must not wait for."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from riskwake.util.faults import DROPS, contained, warn_once

Item = TypeVar("Item")

FLUSH_SECONDS = 10.0
_IDLE_SECONDS = 2.0
_workers: "weakref.WeakSet[Worker[Any]]" = weakref.WeakSet()


class Worker(Generic[Item]):
    """A bounded queue, handled in batches by a thread that lives only while there is work."""

    def __init__(
        self,
        name: str,
        handle: Callable[[list[Item]], None],
        *,
        linger: float = 0,
        capacity: int = 20_000,
    ) -> None:
        self._name, self._handle, self._linger, self._capacity = name, handle, linger, capacity
        self._reset()
        _workers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queue: list[Item] = []
        self._accepted = self._handled = self._wanted = 0
        self._thread: threading.Thread | None = None

    def submit(self, item: Item) -> None:
        with self._changed:
            if len(self._queue) >= self._capacity:
                DROPS.labels(self._name).inc()
                warn_once(f"the {self._name} queue is full, so events are being dropped")
                return
            self._queue.append(item)
            self._accepted += 1
            if self._thread is None:
                thread = threading.Thread(target=self._work, name=f"riskwake-{self._name}")
                thread.daemon = True
                thread.start()
                self._thread = thread
            elif len(self._queue) == 1:
                self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        """Waits for what was submitted so far."""
        if threading.current_thread() is self._thread:
            return False
        with self._changed:
            self._wanted = wanted = self._accepted
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._handled >= wanted, timeout)

    def _work(self) -> None:
        while batch := self._take():
            handled = False
            with contained(self._name):
                self._handle(batch)
                handled = True
            if not handled:
                DROPS.labels(self._name).inc(len(batch))
            with self._changed:
                self._handled += len(batch)
                self._changed.notify_all()

    def _take(self) -> list[Item]:
        with self._changed:
            if self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                self._changed.wait_for(lambda: self._wanted > self._handled, self._linger)
            else:
                self._thread = None
            batch, self._queue = self._queue, []
            return batch


class Jobs(Worker[Callable[[], object]]):
    """Runs functions in order. One that raises does not take the others with it."""

    def __init__(self, name: str, *, linger: float = 0) -> None:
        def run_each(jobs: list[Callable[[], object]]) -> None:
            for job in jobs:
                with contained(name):
                    job()

        super().__init__(name, run_each, linger=linger)


def flush_workers(timeout: float = FLUSH_SECONDS) -> bool:
    deadline = time.monotonic() + timeout
    for _ in range(3):  # scoring feeds spans, and spans feed exporters
        done = [worker.flush(deadline - time.monotonic()) for worker in list(_workers)]
    return all(done)


def _forget_parents_work() -> None:
    for worker in _workers:
        worker._reset()


atexit.register(flush_workers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_work)
