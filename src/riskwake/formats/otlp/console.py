"""Spans as the Python SDK's ConsoleSpanExporter and `span.to_json()` write them."""

from typing import Any

from riskwake.formats.otlp.span import Span, nanoseconds
from riskwake.model.errors import InputError


def is_span(document: Any) -> bool:
    context = document.get("context") if isinstance(document, dict) else None
    return isinstance(context, dict) and "span_id" in context


def decode(span: dict[str, Any]) -> Span:
    try:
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
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"not a span as the SDK prints one ({error!r})") from None


def _ids(owner: dict[str, Any]) -> tuple[str, str]:
    return _hex(owner["context"]["trace_id"]), _hex(owner["context"]["span_id"])


def _hex(text: str) -> str:
    return bytes.fromhex(text.removeprefix("0x")).hex()
