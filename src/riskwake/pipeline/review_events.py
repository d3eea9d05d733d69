"""A review as OpenTelemetry's `gen_ai.evaluation.result` event."""

import sys
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from riskwake.formats import spans
from riskwake.model.review import Review
from riskwake.model.run import Run

EVENT = "gen_ai.evaluation.result"


def add_event(span: trace.Span, run: Run, review: Review, judged: Context | None = None) -> None:
    """The conventions want a log record. It goes on a span too, for backends that take no logs."""
    fields: dict[str, Any] = {
        "gen_ai.evaluation.name": "riskwake.failure",
        "gen_ai.evaluation.score.value": review.failure,
        "gen_ai.evaluation.score.label": "fail" if review.failed else "pass",
        "gen_ai.evaluation.explanation": review.reason,
        "riskwake.review.kind": review.kind,
        "riskwake.review.attempt": review.attempt,
        "riskwake.review.model": review.model,
        spans.RUN_ID: run.id,
    }
    attributes = {name: value for name, value in fields.items() if value is not None}
    span.add_event(EVENT, attributes)
    # Before 1.46 it was `_logs`. If neither is imported, the app has set up no logs.
    if logs := sys.modules.get("opentelemetry.logs") or sys.modules.get("opentelemetry._logs"):
        context = trace.set_span_in_context(span) if judged is None else judged
        record = logs.LogRecord(event_name=EVENT, attributes=attributes, context=context)
        logs.get_logger_provider().get_logger("riskwake").emit(record)


def export_later(
    provider: trace.TracerProvider | None, root: trace.SpanContext | None, run: Run, review: Review
) -> None:
    """The run's own span has ended, so the event gets a new one under it."""
    judged = (
        trace.set_span_in_context(trace.NonRecordingSpan(root), Context()) if root else Context()
    )
    attributes = {
        spans.REVIEW: review.model_dump_json(exclude_defaults=True),
        spans.APP: run.app,
        spans.RUN_ID: run.id,
    }
    if run.started_ns:
        attributes[spans.RUN_STARTED] = str(run.started_ns)
    tracer = (provider or trace.NoOpTracerProvider()).get_tracer("riskwake")
    span = tracer.start_span(f"review {run.app}", judged, attributes=attributes)
    add_event(span, run, review, judged)
    span.end()
