"""Langfuse's traces and observations, from its pages, its API or its bucket exports."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import langfuse
from riskwake.formats.dialects.values import first, items, mapping, payload
from riskwake.formats.exports import fields
from riskwake.formats.otlp.span import EXTERNAL_ID, SCOPE, Span


def recognises(record: Mapping[str, Any]) -> bool:
    if isinstance(record.get("observations"), list):
        return (
            "id" in record or "trace" in record or any(map(_is_observation, record["observations"]))
        )
    trace = mapping(record.get("trace")) or record
    return _is_observation(record) or _is_trace(trace)


def spans(record: Mapping[str, Any]) -> Iterator[Span]:
    if _is_observation(record):
        yield _span(fields.plain(record))
        return
    # A download lists the observations twice, and inside `trace` without their text.
    whole = mapping(record.get("trace")) or record
    listed = items(record.get("observations") or whole.get("observations"))
    trace = fields.plain(whole)
    known = {"traceid": trace.get("id")}
    observed = [_span(known | fields.plain(each)) for each in listed if isinstance(each, dict)]
    yield from observed
    if "id" in trace:  # a span of no length, for what only the trace knows
        began = min((span.started_ns for span in observed), default=trace.get("timestamp"))
        yield _span(
            trace | known | {"id": f"trace {trace['id']}", "starttime": began, "type": "span"}
        )


def _is_observation(record: Any) -> bool:
    names = mapping(record).keys()
    return {"id", "type"} <= names and not names.isdisjoint(("traceId", "trace_id", "startTime"))


def _is_trace(record: Mapping[str, Any]) -> bool:
    names = record.keys()
    marks = ("bookmarked", "htmlPath", "html_path", "observations")
    return {"id", "timestamp"} <= names and not names.isdisjoint(marks)


def _span(row: Mapping[str, Any]) -> Span:
    metadata = dict(mapping(payload(row.get("metadata"))))
    # Of spans that came by OpenTelemetry, it keeps there what it made no field of.
    original = mapping(payload(metadata.pop("attributes", None)))
    resource = mapping(payload(metadata.pop("resourceAttributes", None)))
    scope = mapping(payload(metadata.pop("scope", None))).get("name")
    attributes = {
        EXTERNAL_ID: row.get("traceid"),
        langfuse.KIND: row.get("type"),
        langfuse.INPUT: row.get("input"),
        langfuse.OUTPUT: row.get("output"),
        f"{langfuse.PREFIX}metadata": metadata,
        f"{langfuse.PREFIX}model.name": first(row, "model", "providedmodelname"),
        f"{langfuse.PREFIX}usage_details": row.get("usagedetails") or row.get("usage"),
        "session.id": row.get("sessionid"),
        "user.id": row.get("userid"),
        "langfuse.trace.tags": payload(first(row, "tags", "tracetags")),
        **{f"langfuse.{key}": row.get(key) for key in ("release", "version", "environment")},
    }
    return Span(
        fields.trace_id(row.get("traceid")),
        fields.span_id(row.get("id")),
        fields.span_id(row.get("parentobservationid")),
        str(row.get("name", "")),
        *fields.times(row.get("starttime"), row.get("endtime")),
        {**original, **{key: value for key, value in attributes.items() if value is not None}},
        {**resource, SCOPE: scope},
        str(row.get("statusmessage", "")) if row.get("level") == "ERROR" else None,
    )
