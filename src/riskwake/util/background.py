"""Work that the app must not wait for."""

import math
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from riskwake.util.exiting import at_exit, watch_for_exit
from riskwake.util.faults import contained, count_loss, log, losing, losses, warn_once
from riskwake.util.forks import wait_for_imports

Item = TypeVar("Item")

FLUSH_SECONDS = 10.0
MAX_ITEMS, MAX_BYTES = 20_000, 64 * 2**20
_BATCH_BYTES = 2**20  # handling a batch takes several times its size
_IDLE_SECONDS = 2.0
_workers: "weakref.WeakSet[Worker[Any]]" = weakref.WeakSet()
_losses_told = 0


class Worker(Generic[Item]):
    """A bounded queue, handled in batches by a thread that lives only while there is work."""

    def __init__(
        self, name: str, handle: Callable[[list[Item]], None], *, linger: float = 0
    ) -> None:
        self.name, self._handle, self._linger = name, handle, linger
        self._reset()
        _workers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[tuple[Item, int]] = deque()
        self._accepted = self._handled = self._wanted = 0
        self._queued_bytes = self._batch_bytes = 0
        self._due = math.inf
        self._thread: threading.Thread | None = None

    @property
    def backlog(self) -> int:
        return self._accepted - self._handled

    def submit(self, item: Item, size: int = 0, *, linger: float | None = None) -> None:
        """`size` is about how many bytes it keeps alive; `linger`, how long it may await others."""
        due = time.monotonic() + (self._linger if linger is None else linger)
        with self._changed:
            held = self._queued_bytes + self._batch_bytes
            if len(self._queue) >= MAX_ITEMS or (size and held and held + size > MAX_BYTES):
                count_loss(self.name)
                warn_once(f"the {self.name} queue is full, so events are being dropped")
                return
            self._queue.append((item, size))
            self._accepted += 1
            self._queued_bytes += size
            is_sooner, self._due = due < self._due, min(due, self._due)
            if self._thread is None:
                self._start()
            elif is_sooner or self._is_urgent():
                self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        """Waits for what was submitted so far."""
        if threading.current_thread() is self._thread:
            return False
        if self._handled == self._accepted:
            return True
        while self._thread is None and (batch := self._take_now()):
            self._handle_batch(batch)
        with self._changed:
            self._wanted = wanted = self._accepted
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._handled >= wanted, timeout)

    def _start(self) -> None:
        watch_for_exit()
        thread = threading.Thread(target=self._work, name=f"riskwake-{self.name}", daemon=True)
        with suppress(RuntimeError):  # since 3.12 none starts at exit; `flush` then does the work
            thread.start()
            self._thread = thread

    def _work(self) -> None:
        while batch := self._take():
            self._handle_batch(batch)
            del batch  # or it would be held while the thread is idle

    def _handle_batch(self, batch: list[Item]) -> None:
        with losing(self.name, len(batch)):
            self._handle(batch)
        with self._changed:
            self._handled += len(batch)
            self._batch_bytes = 0
            self._changed.notify_all()

    def _is_urgent(self) -> bool:
        is_filling = len(self._queue) > MAX_ITEMS // 4 or self._queued_bytes > _BATCH_BYTES
        return is_filling or self._wanted > self._handled

    def _take(self) -> list[Item]:
        with self._changed:
            if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                self._thread = None
            while self._queue and not self._is_urgent() and self._due > (now := time.monotonic()):
                self._changed.wait(self._due - now)
            return self._take_now()

    def _take_now(self) -> list[Item]:
        with self._changed:
            batch: list[Item] = []
            while self._queue and self._batch_bytes <= _BATCH_BYTES:
                item, size = self._queue.popleft()
                batch.append(item)
                self._batch_bytes += size
                self._queued_bytes -= size
            if not self._queue:
                self._due = math.inf
            return batch


class Jobs(Worker[Callable[[], object]]):
    """Runs functions in order. One that raises does not take the others with it."""

    def __init__(self, name: str, *, linger: float = 0) -> None:
        def run_each(jobs: list[Callable[[], object]]) -> None:
            for job in jobs:
                with contained(name):
                    job()

        super().__init__(name, run_each, linger=linger)


def catch_up(timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    for _ in range(4):  # scoring feeds the store, which feeds reviews, which feed alerts
        done = [worker.flush(deadline - time.monotonic()) for worker in list(_workers)]
    return all(done)


def flush_workers(timeout: float = FLUSH_SECONDS) -> bool:
    """Whether all queues caught up in time, and nothing was lost since this was last asked."""
    global _losses_told
    told, done = _losses_told, catch_up(timeout)
    _losses_told = losses.total()
    return done and _losses_told == told


def _flush_for_the_last_time() -> None:
    catch_up(FLUSH_SECONDS)
    for worker in list(_workers):
        if worker.backlog:
            count_loss(worker.name, worker.backlog)
    if +losses:
        counts = ", ".join(f"{count:,} for the {name} queue" for name, count in (+losses).items())
        log.error("this process ends with events lost: %s", counts)


def _forget_parents_work() -> None:
    global _losses_told
    _losses_told = 0
    losses.clear()
    for worker in _workers:
        worker._reset()


at_exit(_flush_for_the_last_time)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=wait_for_imports, after_in_child=_forget_parents_work)
