"""One transaction takes spans in, scores their runs and posts any alerts. Then they are durable."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import Counter

from riskwake.formats import reports
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign import assembly
from riskwake.formats.otlp.span import Span
from riskwake.formats.reports import Reading
from riskwake.model.errors import InputError
from riskwake.model.events import Event
from riskwake.model.review import Review
from riskwake.model.run import Outcome, Run
from riskwake.pipeline.alerts.dispatcher import AlertDispatcher
from riskwake.pipeline.intake.batch import Batch
from riskwake.pipeline.intake.endings import conclude, fall_silent
from riskwake.pipeline.intake.foreign import MAX_SPANS_PER_RUN, ForeignRuns
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.pipeline.intake.watched import take_reports
from riskwake.pipeline.metrics import pipeline, runs
from riskwake.pipeline.reviews import enqueue_foreign
from riskwake.review.selection import Selector
from riskwake.store.store import Store
from riskwake.util.faults import warn_once

UNREAD = Counter("riskwake_unread_spans", "Spans with text or calls that were not understood.")

IDLE_SECONDS = 120.0
_SPANS_PER_TRANSACTION = 2000
_SILENT_PER_TRANSACTION = 200
# A watching process says nothing during a long tool call, and then goes on.
_PATIENCE_WITH_WATCHED = 10


@dataclass
class Receipt:
    rejected: int = 0
    reason: str = ""

    def reject(self, count: int, reason: str) -> None:
        if count:
            self.rejected, self.reason = self.rejected + count, self.reason or reason
            pipeline.SPANS.labels("rejected").inc(count)


class Intake:
    """Several may share one store, in one process or in many."""

    def __init__(
        self,
        store: Store,
        profiles: ProfileCache,
        dispatcher: AlertDispatcher,
        selector: Selector | None = None,
    ) -> None:
        """`selector` picks the foreign runs that are queued for a review."""
        self.profiles, self._selector = profiles, selector
        self._store, self._dispatcher = store, dispatcher
        self._foreign = ForeignRuns(profiles)
        self._lock = threading.Lock()
        self._began = time.monotonic()

    def accept(self, spans: Sequence[Span]) -> Receipt:
        """On a StoreError some may have been stored. Sending all again is harmless."""
        receipt = Receipt()
        for start in range(0, len(spans), _SPANS_PER_TRANSACTION):
            part = spans[start : start + _SPANS_PER_TRANSACTION]
            readings = list(_read(part, receipt))
            batch = self.take(readings)
            receipt.reject(batch.refused, f"a run may have at most {MAX_SPANS_PER_RUN:,} spans")
            pipeline.SPANS.labels("stored").inc(batch.stored)
            pipeline.SPANS.labels("duplicate").inc(len(readings) - batch.stored - batch.refused)
            pipeline.observe_lag(span.ended_ns for span in part)
        return receipt

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        """The run need not have arrived."""
        self.take([reports.Report(run_id, f"given {os.urandom(8).hex()}", 0, outcome)])

    def review(self, run: Run, review: Review) -> None:
        key = f"reviewed {run.started_ns}"
        self.take([reports.Report(run.id, key, 0, review, run.started_ns)])

    def end_silent_runs(self, idle: float = IDLE_SECONDS) -> list[Event]:
        """Also scores the spans that long runs have gathered since the last call."""
        events = self._catch_up()
        if time.monotonic() - self._began < idle:
            return events  # while nobody listened, silence meant nothing
        now = time.time_ns()
        for watched, seconds in ((False, idle), (True, idle * _PATIENCE_WITH_WATCHED)):
            since = max(0, now - int(seconds * 1e9))
            while ids := self._store.silent_runs(since, _SILENT_PER_TRANSACTION, watched=watched):
                with self._transaction() as batch:
                    batch.store.claim(ids, ())
                    found = batch.store.run_states(ids).values()
                    silent = [each for each in found if each.waiting and each.touched_ns < since]
                    self._foreign.catch_up(batch, silent)  # which a process that died left undone
                    for state in silent:
                        fall_silent(batch, state)
                events += batch.events
        return events

    def take(self, readings: Sequence[Reading]) -> Batch:
        observed = [each for each in readings if isinstance(each, Observation)]
        reported = [each for each in readings if isinstance(each, reports.Report)]
        for span in observed:
            if span.unread:
                UNREAD.inc()
            for cause in span.unread:
                warn_once(f"a span was not fully understood: {cause}")
        observed = [span for span in observed if span.is_part_of_run]
        traces = {span.trace_id for span in observed}
        traces.update(*(assembly.ties(span) for span in observed if span.links))
        judged = {report.run_id for report in reported if isinstance(report.says, Outcome)}
        with self._transaction() as batch:
            meant = batch.store.resolve(judged)
            reported = [_redirected(each, meant) for each in reported]
            batch.owners = batch.store.claim({each.run_id for each in reported}, traces | judged)
            if observed:
                self._foreign.take(batch, observed)
                if reported:  # runs may have been joined
                    batch.owners = batch.store.claim((), judged)
            if reported:
                take_reports(batch, reported)
        return batch

    def _catch_up(self) -> list[Event]:
        if not self._foreign.behind:
            return []
        with self._transaction() as batch:
            ids, self._foreign.behind = self._foreign.behind, set()
            batch.store.claim(ids, ())
            self._foreign.catch_up(batch, batch.store.run_states(ids).values())
        return batch.events

    @contextmanager
    def _transaction(self) -> Iterator[Batch]:
        with self._lock, self._store.arrivals() as arrivals:
            batch = Batch(arrivals)
            yield batch
            arrivals.adopt_feedback(batch.changed)
            for state in batch.changed.values():
                conclude(batch, state, self.profiles)
            arrivals.save(batch.changed.values())
            if self._selector:
                enqueue_foreign(batch, self._selector)
            self._dispatcher.post(arrivals.outbox, batch.events)
        for event in batch.events:
            runs.count(event)
        if batch.stepless:
            pipeline.STEPLESS.inc(batch.stepless)
            warn_once(f"a trace has nothing to score: of its spans, {assembly.NOTHING_TO_SCORE}")


def _redirected(report: reports.Report, meant: dict[str, str]) -> reports.Report:
    """Feedback may name its run by an external id."""
    if isinstance(report.says, Outcome) and report.run_id in meant:
        return report._replace(run_id=meant[report.run_id])
    return report


def _read(spans: Iterable[Span], receipt: Receipt) -> Iterator[Reading]:
    for span in spans:
        try:
            yield from reports.read(span)
        except InputError as error:
            receipt.reject(1, str(error))
