"""Turns events into OpenTelemetry spans: one for the call, and one for each step under it."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from opentelemetry import trace
from opentelemetry.context import Context

from riskwake.formats import spans
from riskwake.model.events import Event, Reviewed, RunEnded, RunStarted, StepScored
from riskwake.model.run import Outcome
from riskwake.monitor.privacy import Privacy
from riskwake.pipeline.review_events import add_event, export_later
from riskwake.util.background import Jobs
from riskwake.util.lru import LRU

_MAX_OPEN_RUNS = 10_000
_later = Jobs("spans", linger=0.2)


@dataclass
class _Trace:
    root: trace.Span = trace.INVALID_SPAN
    context: Context | None = None
    steps: dict[str, trace.SpanContext] = field(default_factory=dict)
    pending: deque[StepScored] = field(default_factory=deque)
    lock: threading.Lock = field(default_factory=threading.Lock)


class SpanSink:
    """Makes steps' spans in batches, which costs far less, and at the latest as the call ends."""

    def __init__(
        self, provider: Callable[[], trace.TracerProvider | None], privacy: Privacy
    ) -> None:
        self._provider, self._privacy = provider, privacy
        self._tracer: trace.Tracer = trace.NoOpTracer()
        self._traces: OrderedDict[str, _Trace] = OrderedDict()
        self._ended: LRU[trace.SpanContext] = LRU(_MAX_OPEN_RUNS)

    def publish(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._start(event)
        elif isinstance(event, Reviewed):
            root, review = self._ended.pop(event.run.id), self._privacy.review(event.review)
            export_later(self._provider(), root, event.run, review)
        elif (open_trace := self._traces.get(event.run.id)) is None:
            return
        elif isinstance(event, StepScored):
            if open_trace.root.is_recording():
                open_trace.pending.append(event)
                if len(open_trace.pending) == 1:
                    _later.submit(partial(self._catch_up, open_trace))
        elif isinstance(event, RunEnded):
            self._catch_up(open_trace)
            self._end(open_trace, event)

    def trace_id(self, run_id: str) -> str | None:
        """Of a call that is under way."""
        open_trace = self._traces.get(run_id)
        span = open_trace.root.get_span_context() if open_trace else None
        return f"{span.trace_id:032x}" if span and span.is_valid else None

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        """A span that has ended cannot be amended."""

    def _start(self, event: RunStarted) -> None:
        if (provider := self._provider()) is None:
            return
        self._tracer = provider.get_tracer("riskwake")
        open_trace = self._traces.setdefault(event.run.id, _Trace())
        if len(self._traces) > _MAX_OPEN_RUNS:
            self._traces.popitem(last=False)
        before_pause = open_trace.root.get_span_context()
        open_trace.root = self._tracer.start_span(
            f"invoke_workflow {event.run.app}",
            attributes=spans.workflow_attributes(event.run),
            links=[trace.Link(before_pause)] if before_pause.is_valid else (),
        )
        open_trace.context = trace.set_span_in_context(open_trace.root)

    def _catch_up(self, open_trace: _Trace) -> None:
        with open_trace.lock:
            while open_trace.pending:
                self._step(open_trace, open_trace.pending.popleft())

    def _step(self, open_trace: _Trace, event: StepScored) -> None:
        step, assessment = self._privacy.scored(event.step, event.assessment)
        span = self._tracer.start_span(
            spans.step_span_name(step),
            open_trace.context,
            attributes=spans.step_attributes(event.run, step, assessment),
            links=[
                trace.Link(open_trace.steps[edge.parent], spans.link_attributes(edge))
                for edge in step.edges
                if edge.parent in open_trace.steps
            ],
            start_time=step.started_ns,
        )
        if step.error:
            span.set_status(trace.StatusCode.ERROR)
        span.end(step.ended_ns)
        open_trace.steps[step.id] = span.get_span_context()

    def _end(self, open_trace: _Trace, event: RunEnded) -> None:
        run = self._privacy.run(event.run)
        if run.status != "paused":
            del self._traces[run.id]
        open_trace.root.set_attributes(spans.run_attributes(run))
        if run.outcome and not run.outcome.success:
            open_trace.root.set_status(trace.StatusCode.ERROR, run.outcome.reason)
        if run.status == "ended":
            self._ended.put(run.id, open_trace.root.get_span_context())
            for review in filter(None, (attempt.review for attempt in run.attempts)):
                add_event(open_trace.root, run, review)
        open_trace.root.end(run.ended_ns)
