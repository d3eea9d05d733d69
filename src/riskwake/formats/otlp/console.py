"""Spans and logs as the Python SDK's console exporters and `to_json()` write them."""

from collections.abc import Mapping
from typing import Any

from riskwake.formats.otlp import logs
from riskwake.formats.otlp.span import Span, nanoseconds
from riskwake.model.errors import InputError


def recognises(document: Mapping[str, Any]) -> bool:
    context = document.get("context")
    return "span_id" in context if isinstance(context, dict) else "severity_number" in document


def spans(record: dict[str, Any]) -> list[Span]:
    try:
        return [_span(record)] if "context" in record else _log(record)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"not a span as the SDK prints one ({error!r})") from None


def _span(span: dict[str, Any]) -> Span:
    status = span.get("status") or {}
    failed = status.get("status_code") == "ERROR"
    return Span(
        *_ids(span),
        _hex(span.get("parent_id") or ""),
        str(span["name"]),
        nanoseconds(span["start_time"]),
        nanoseconds(span["end_time"]),
        dict(span.get("attributes") or {}),
        dict((span.get("resource") or {}).get("attributes") or {}),
        str(status.get("description") or "") if failed else None,
        [_ids(link) for link in span.get("links") or ()],
        [(str(e["name"]), dict(e.get("attributes") or {})) for e in span.get("events") or ()],
    )


def _log(record: dict[str, Any]) -> list[Span]:
    moment = record.get("timestamp") or record.get("observed_timestamp")
    return logs.as_spans(
        (_hex(record.get("trace_id") or ""), _hex(record.get("span_id") or "")),
        str(record.get("event_name") or ""),
        nanoseconds(moment) if moment else 0,
        dict(record.get("attributes") or {}),
        record.get("body"),
        {},
    )


def _ids(owner: dict[str, Any]) -> tuple[str, str]:
    return _hex(owner["context"]["trace_id"]), _hex(owner["context"]["span_id"])


def _hex(text: str) -> str:
    return bytes.fromhex(text.removeprefix("0x")).hex()
