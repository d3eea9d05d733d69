"""Writes events to the store, off the app's path."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from riskwake.model.events import Event, Labelled, StepScored
from riskwake.model.run import Outcome, Run
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.weights import weight
from riskwake.pipeline.metrics.pipeline import observe_lag
from riskwake.store import forking  # noqa: F401  # not in the background, where a fork could miss it
from riskwake.store.location import is_postgresql, max_bytes
from riskwake.util.background import Worker
from riskwake.util.faults import contained, losing, losses, warn_once

if TYPE_CHECKING:
    from riskwake.monitor.local import Local
    from riskwake.store.store import Store

T = TypeVar("T")

_PRUNE_AFTER_SECONDS, _PRUNE_AFTER_STEPS = 5.0, 100
_TIDY_AFTER_SECONDS = 3600
_STEP_SECONDS = 2.0


class _Write(NamedTuple):
    event: Event
    privacy: Privacy


class _Post(NamedTuple):
    event: Event
    privacy: Privacy


_Item: TypeAlias = "_Write | _Post | Callable[[Local], None]"


class StoreSink:
    def __init__(self, settings: Settings) -> None:
        self._writer, self._privacy = _writer(settings.store, max_bytes()), Privacy.of(settings)
        self._has_server, self.url = settings.endpoint is not None, settings.store

    def publish(self, event: Event) -> None:
        write = _Write(event, self._privacy)
        self._writer.queue.submit(write, weight(event), linger=_linger(event))

    def post(self, event: Event) -> None:
        """Puts the event's alert in the outbox, once its run is stored."""
        self._writer.queue.submit(_Post(event, self._privacy))

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        def give(local: "Local") -> None:
            meant = local.store.judged_run(run_id)
            # Unless a server will, the intake also locates the error, counts and alerts.
            giver = local.store.give_feedback if self._has_server else local.intake.feedback
            giver(meant or run_id, self._privacy.outcome(outcome))
            if not self._has_server and meant is None:
                warn_once(
                    f"feedback names a run that {local.store.name} lacks (it takes the whole id); "
                    "it is kept for a week, in case the run comes"
                )

        self.after_writing(give)

    def after_writing(self, job: "Callable[[Local], None]", size: int = 0) -> None:
        """Runs a job off the app's path, once the events so far are stored."""
        self._writer.queue.submit(job, size)

    def ask(self, job: "Callable[[Local], T]", timeout: float) -> T | None:
        """Blocks for the job's answer. None if it is late or fails, or if events were lost."""
        answers: list[T] = []
        lost = losses["store"]
        self.after_writing(lambda local: answers.append(job(local)))
        self._writer.queue.flush(timeout)
        return answers[0] if answers and losses["store"] == lost else None


def _linger(event: Event) -> float | None:
    """A transaction costs far more than a step, so the steps of a run under way wait longest."""
    # Another process may resume a pause at once, and a kill must not lose what is at stake.
    if event.run.status == "paused" or event.run.pending_effects:
        return 0
    return _STEP_SECONDS if isinstance(event, StepScored) else None


class _Writer:
    """One for each store in a process, however many apps share it."""

    def __init__(self, url: str, max_bytes: int) -> None:
        self._url, self._max_bytes = url, max_bytes
        self._pruned_at = self._tidied_at = float("-inf")
        self._unpruned = 0
        self.queue: Worker[_Item] = Worker("store", self._handle, linger=0.5)

    def _handle(self, batch: list[_Item]) -> None:
        from riskwake.monitor.local import open_local

        local = open_local(self._url)
        # In order, since feedback is about the run that had its id at the time.
        for _, items in groupby(batch, callable):
            self._handle_alike(local, list(items))
        self._unpruned += len(batch)
        if not is_postgresql(self._url):  # which is shared, and the server's to keep in bounds
            with contained("store"):
                self._retain(local.store)

    def _handle_alike(self, local: "Local", items: list[_Item]) -> None:
        for writes in _by_use_of_id(item for item in items if isinstance(item, _Write)):
            with losing("store", len(writes)):
                self._write(local.store, writes)
        if alerting := [
            item.privacy.event(item.event) for item in items if isinstance(item, _Post)
        ]:
            with losing("store", len(alerting)), local.store.arrivals() as transaction:
                local.dispatcher.post(transaction.outbox, alerting)
        for job in filter(callable, items):
            with losing("store"):
                job(local)

    def _retain(self, store: "Store") -> None:
        now = time.monotonic()
        if now - self._tidied_at > _TIDY_AFTER_SECONDS:
            self._tidied_at = now
            store.tidy()
        if now - self._pruned_at > _PRUNE_AFTER_SECONDS or self._unpruned > _PRUNE_AFTER_STEPS:
            self._pruned_at, self._unpruned = now, 0
            store.prune(self._max_bytes)

    def _write(self, store: "Store", writes: list[_Write]) -> None:
        latest: dict[str, tuple[Run, Privacy, float | None]] = {}
        steps, labels = [], []
        for event, privacy in writes:
            run, risk = event.run, event.run.risk
            if isinstance(event, StepScored):
                steps.append((run.id, *privacy.scored(event.step, event.assessment)))
                risk = event.assessment.run_risk
            elif isinstance(event, Labelled):
                labels.append((run.id, event.label))
            latest[run.id] = run, privacy, risk
        runs = [privacy.run(run).replace(risk=risk) for run, privacy, risk in latest.values()]
        store.write(runs, steps, labels)
        observe_lag(step.ended_ns for _, step, _ in steps)


def _by_use_of_id(writes: Iterable[_Write]) -> Iterable[list[_Write]]:
    """One group, unless a caller gave several runs one id."""
    starts: defaultdict[str, dict[int | None, int]] = defaultdict(dict)
    groups: defaultdict[int, list[_Write]] = defaultdict(list)
    for write in writes:
        uses = starts[write.event.run.id]
        groups[uses.setdefault(write.event.run.started_ns, len(uses))].append(write)
    return groups.values()


_writer = cache(_Writer)
