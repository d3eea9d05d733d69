"""The JSON that Jaeger's pages download."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import values
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.formats.exports import fields
from riskwake.formats.otlp.span import SCOPE, Span


def recognises(record: Mapping[str, Any]) -> bool:
    return "spans" in record and ("traceID" in record or "processes" in record)


def spans(record: Mapping[str, Any]) -> Iterator[Span]:
    for span in map(mapping, items(record["spans"])):
        tags = _tags(span.get("tags"))
        process = mapping(
            span.get("process") or mapping(record.get("processes")).get(str(span.get("processID")))
        )
        resource = _tags(process.get("tags")) | {"service.name": process.get("serviceName")}
        ids, references = _ids(span), list(map(mapping, items(span.get("references"))))
        parent = next(
            (_ids(each) for each in references if each.get("refType") != "FOLLOWS_FROM"), None
        )
        started_ns = 1000 * (values.count(span.get("startTime")) or 0)
        failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
        events = [_tags(mapping(log).get("fields")) for log in items(span.get("logs"))]
        yield Span(
            *ids,
            parent[1] if parent else "",
            str(span.get("operationName") or ""),
            started_ns,
            started_ns + 1000 * (values.count(span.get("duration")) or 0),
            tags,
            resource | {SCOPE: first(tags, SCOPE, "otel.library.name")},
            str(tags.get("otel.status_description") or "") if failed else None,
            [link for link in map(_ids, references) if link != parent],
            [(str(first(event, "event", "message")), event) for event in events],
        )


def _ids(owner: Mapping[str, Any]) -> tuple[str, str]:
    """It leaves out leading zeros."""
    trace, span = (str(owner.get(key) or "") for key in ("traceID", "spanID"))
    return fields.trace_id(trace.zfill(32)), fields.span_id(span.zfill(16))


def _tags(listed: Any) -> dict[str, Any]:
    return {str(tag.get("key")): tag.get("value") for tag in map(mapping, items(listed))}
