"""Spans whose attributes are a plain object, as the SDK prints them and as people dump them."""

from collections.abc import Mapping
from typing import Any

from riskwake.formats.dialects.values import first, items, mapping
from riskwake.formats.exports import fields
from riskwake.formats.otlp import logs
from riskwake.formats.otlp.span import Span, scoped
from riskwake.model.errors import InputError


def recognises(record: Mapping[str, Any]) -> bool:
    if "span_id" in mapping(record.get("context")) or "severity_number" in record:
        return True
    has_attributes = isinstance(record.get("attributes"), dict)
    return has_attributes and {"traceid", "spanid"} <= fields.plain(record).keys()


def spans(record: Mapping[str, Any]) -> list[Span]:
    row = fields.plain(record)
    if "severity_number" in record:
        return _log(row)
    if (start := first(row, "starttime", "starttimeunixnano")) is None:
        raise InputError("is a span with no `start_time`")
    status = mapping(row.get("status")) or row
    failed = str(first(status, "status_code", "statuscode", "code", "status")).upper()
    why = first(status, "description", "message", "statusmessage")
    parent = first(row, "parentid", "parentspanid") or mapping(row.get("parent")).get("span_id")
    resource = mapping(mapping(row.get("resource")).get("attributes"))
    events = map(mapping, items(first(row, "events", "spanevents")))
    span = Span(
        *_ids(record),
        fields.span_id(parent),
        str(row.get("name", "")),
        *fields.times(start, first(row, "endtime", "endtimeunixnano")),
        mapping(row.get("attributes")),
        scoped(resource, str(mapping(row.get("scope")).get("name", ""))),
        str(why or "") if failed.endswith("ERROR") or failed == "2" else None,
        [_ids(mapping(link)) for link in items(row.get("links"))],
        [(str(first(e, "name", "event_name")), mapping(e.get("attributes"))) for e in events],
    )
    return [span]


def _log(row: Mapping[str, Any]) -> list[Span]:
    return logs.as_spans(
        _ids(row),
        str(row.get("eventname", "")),
        fields.times(first(row, "timestamp", "observedtimestamp"), None)[0],
        mapping(row.get("attributes")),
        row.get("body"),
        {},
    )


def _ids(owner: Mapping[str, Any]) -> tuple[str, str]:
    ids = fields.plain(mapping(owner.get("context")) or owner)
    return fields.trace_id(ids.get("traceid")), fields.span_id(ids.get("spanid"))
