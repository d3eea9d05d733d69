"""Phoenix's spans, from its API or as the rows of its data frame."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from riskwake.formats.dialects import openinference, values
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.formats.exports import fields
from riskwake.formats.otlp.span import EXTERNAL_ID, Span
from riskwake.model.errors import InputError

_WHOLE = ("metadata", ".value", ".json_schema", ".arguments", ".invocation_parameters", ".tags")
_MAX_DEPTH = 12


def recognises(record: Mapping[str, Any]) -> bool:
    if "context.trace_id" in record:
        return True
    return "span_kind" in record and (
        "trace_id" in mapping(record.get("context")) or "trace_id" in record
    )


def spans(record: Mapping[str, Any]) -> Iterator[Span]:
    if isinstance(record.get("context.trace_id"), dict):
        raise InputError('holds a table\'s columns; have pandas write it with orient="records"')
    context = {**record, **values.under(record, "context."), **mapping(record.get("context"))}
    columns = {key: _cell(key, cell) for key, cell in values.under(record, "attributes.").items()}
    attributes = dict(_flat("", {**mapping(values.payload(record.get("attributes"))), **columns}))
    attributes.setdefault("metadata", values.under(attributes, "metadata."))
    attributes.setdefault(openinference.KIND, record.get("span_kind"))
    if not record.get("parent_id"):  # its annotations name the span, and not the trace
        attributes[EXTERNAL_ID] = context.get("span_id")
    events = map(mapping, items(_cell("events", record.get("events"))))
    failed = str(record.get("status_code")).upper().endswith("ERROR")
    yield Span(
        fields.trace_id(context.get("trace_id")),
        fields.span_id(context.get("span_id")),
        fields.span_id(first(record, "parent_id", "parent_span_id")),
        str(record.get("name") or ""),
        *fields.times(record.get("start_time"), record.get("end_time")),
        attributes,
        error=str(record.get("status_message") or "") if failed else None,
        events=[(str(each.get("name")), mapping(each.get("attributes"))) for each in events],
    )


def _cell(column: str, cell: Any) -> Any:
    """pandas writes a list into a CSV file in Python's notation."""
    if not isinstance(cell, str) or column.endswith(".value") or cell[:1] not in ("[", "{"):
        return cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return values.parsed(cell) or ast.literal_eval(cell)
    return cell


def _flat(key: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The attributes as they were sent, before Phoenix nested them."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = value if key.endswith(_WHOLE) else dict(enumerate(value))
    if isinstance(value, dict) and not key.endswith(_WHOLE) and depth < _MAX_DEPTH:
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}" if key else str(name), inner, depth + 1)
    elif value is not None:
        yield key, value
