"""Writes events to the store, off the app's path."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from riskwake.model.events import Event, Labelled, StepScored
from riskwake.model.recording import StoredRun
from riskwake.model.run import Outcome, Run
from riskwake.monitor.background import Worker
from riskwake.monitor.faults import contained
from riskwake.monitor.privacy import Privacy
from riskwake.store.location import max_bytes

if TYPE_CHECKING:
    from riskwake.store.store import Store

_LOOKUP_SECONDS = 2.0
_PRUNE_AFTER_SECONDS, _PRUNE_AFTER_STEPS = 5.0, 100


class _Write(NamedTuple):
    event: Event
    privacy: Privacy


class StoreSink:
    def __init__(self, url: str, privacy: Privacy) -> None:
        self._writer, self._privacy = _writer(url, max_bytes()), privacy

    def publish(self, event: Event) -> None:
        self._writer.queue.submit(_Write(event, self._privacy))

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        self._writer.queue.submit(
            lambda store: store.give_feedback(run_id, self._privacy.outcome(outcome))
        )

    def paused_run(self, app: str, conversation_id: str) -> StoredRun | None:
        """The run that another process left paused. A slow store counts as having none."""
        found: Future[StoredRun | None] = Future()

        def look(store: "Store") -> None:
            runs = store.runs(app=app, paused_in=conversation_id, limit=1)
            found.set_result(store.load(runs[0].id) if runs else None)

        self._writer.queue.submit(look)
        self._writer.queue.flush(_LOOKUP_SECONDS)
        return found.result() if found.done() else None


class _Writer:
    """One for each store in a process, however many apps share it."""

    def __init__(self, url: str, max_bytes: int) -> None:
        self._url, self._max_bytes = url, max_bytes
        self._stores: dict[int, Store] = {}  # by process: a connection must not cross a fork
        self._pruned_at, self._unpruned = float("-inf"), 0
        self.queue: Worker[_Write | Callable[[Store], None]] = Worker(
            "store", self._handle, linger=0.2
        )

    def _handle(self, batch: "list[_Write | Callable[[Store], None]]") -> None:
        store = self._open()
        self._write(store, [item for item in batch if isinstance(item, _Write)])
        for item in batch:
            if not isinstance(item, _Write):
                with contained("store"):
                    item(store)
        self._unpruned += len(batch)
        due = time.monotonic() - self._pruned_at > _PRUNE_AFTER_SECONDS
        if due or self._unpruned > _PRUNE_AFTER_STEPS:
            self._pruned_at, self._unpruned = time.monotonic(), 0
            with contained("store"):
                store.prune(self._max_bytes)

    def _open(self) -> "Store":
        from riskwake.store.store import Store

        if os.getpid() not in self._stores:
            self._stores[os.getpid()] = Store(self._url)
        return self._stores[os.getpid()]

    def _write(self, store: "Store", writes: list[_Write]) -> None:
        latest: dict[str, tuple[Run, Privacy, float | None]] = {}
        steps, labels = [], []
        for event, privacy in writes:
            run, risk = event.run, event.run.risk
            if isinstance(event, StepScored):
                steps.append((run.id, privacy.step(event.step), event.assessment))
                risk = event.assessment.run_risk
            elif isinstance(event, Labelled):
                labels.append((run.id, event.label))
            latest[run.id] = run, privacy, risk
        runs = [privacy.run(run).replace(risk=risk) for run, privacy, risk in latest.values()]
        store.write(runs, steps, labels)


_writer = cache(_Writer)
