"""OTLP's JSON encoding, and the variants of it that other tools save.

Stock protobuf parsers cannot read it, since its ids are hex where they expect base64.
"""

import base64
import json
import math
import re
from typing import Any

from riskwake.formats.documents import TOO_DEEP
from riskwake.formats.otlp import logs
from riskwake.formats.otlp.span import (
    MAX_VALUES_AT_ONCE,
    STATUS_ERROR,
    Attributes,
    Span,
    check_count,
    check_values,
    scoped,
)
from riskwake.model.base import encodable
from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_NESTING

_GROUPS = ("resourceSpans", "resource_spans", "batches")  # the last is Grafana Tempo's
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_LOG_GROUPS = ("resourceLogs", "resource_logs")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'",[{'))


def decode(body: bytes) -> list[Span]:
    if len(body) > MAX_VALUES_AT_ONCE:
        check_values(_count_values(body))
    try:
        return spans(json.loads(body or b"{}"))
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg} (character {error.pos})") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("not JSON: bad UTF-8, or a number with thousands of digits") from None


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and any(
        key in _unwrapped(document) for key in (*_GROUPS, *_LOG_GROUPS)
    )


def spans(document: Any) -> list[Span]:
    if not isinstance(document, dict):
        raise InputError("an OTLP request is an object with `resourceSpans`")
    found: list[Span] = []
    groups = _objects(_unwrapped(document), *_GROUPS) + _objects(document, *_LOG_GROUPS)
    check_count(len(groups))
    check_count(sum(len(_field(group, list, *_SCOPES)) for group in groups))
    for group in groups:
        resource = _attributes(_field(group, dict, "resource"))
        for scope in _objects(group, *_SCOPES):
            listed = _objects(scope, "spans")
            check_count(len(found) + len(listed))
            made_by = scoped(resource, _text(_field(scope, dict, "scope"), "name"))
            found += [span_of(span, made_by) for span in listed]
        for scope in _objects(group, "scopeLogs", "scope_logs"):
            listed = _objects(scope, "logRecords", "log_records")
            check_count(len(found) + len(listed))
            found += [span for record in listed for span in _log(record, resource)]
    return found


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    inner = document.get("trace") or document.get("result")  # as Tempo's and Jaeger's APIs answer
    return inner if isinstance(inner, dict) else document


def _count_values(body: bytes) -> int:
    """Commas and brackets outside strings."""
    import numpy as np

    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    quotes = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8) == ord('"')
    return int(len(quotes) - np.count_nonzero(np.logical_xor.accumulate(quotes) | quotes))


def span_of(span: dict[str, Any], resource: Attributes) -> Span:
    status = _field(span, dict, "status")
    failed = status.get("code") in (STATUS_ERROR, str(STATUS_ERROR), "STATUS_CODE_ERROR")
    return Span(
        *_ids(span),
        _id(span, "parentSpanId", "parent_span_id"),
        _text(span, "name"),
        _time(span, "startTimeUnixNano", "start_time_unix_nano"),
        _time(span, "endTimeUnixNano", "end_time_unix_nano"),
        _attributes(span),
        resource,
        _text(status, "message") if failed else None,
        [_ids(link) for link in _objects(span, "links")[:1024]],
        [(_text(event, "name"), _attributes(event)) for event in _objects(span, "events")[-1024:]],
    )


def _log(record: dict[str, Any], resource: Attributes) -> list[Span]:
    at_ns = _time(record, "timeUnixNano", "time_unix_nano")
    return logs.as_spans(
        _ids(record),
        _text(record, "eventName", "event_name"),
        at_ns or _time(record, "observedTimeUnixNano", "observed_time_unix_nano"),
        _attributes(record),
        _value(_field(record, dict, "body"), 0),
        resource,
    )


def _ids(owner: dict[str, Any]) -> tuple[str, str]:
    return _id(owner, "traceId", "trace_id"), _id(owner, "spanId", "span_id")


def _id(owner: dict[str, Any], *names: str) -> str:
    text = _text(owner, *names)
    return text.lower() if _HEX.fullmatch(text) else _base64(text, names[0]).hex()


def _base64(text: str, name: str) -> bytes:
    try:
        return base64.b64decode(text, altchars=b"-_", validate=True)
    except ValueError:
        wanted = "base64" if name.startswith("bytes") else "hexadecimal"
        raise InputError(f"{name} should be {wanted}") from None


def _time(owner: dict[str, Any], *names: str) -> int:
    return _integer(owner.get(names[0]) or owner.get(names[1]) or 0, names[0], 0, 2**64)


def _integer(value: Any, name: str, lowest: int, beyond: int) -> int:
    try:
        if lowest <= (number := int(value)) < beyond:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} should be a 64-bit integer")


def _attributes(owner: dict[str, Any], name: str = "attributes", depth: int = 0) -> dict[str, Any]:
    return {
        _text(pair, "key"): _value(_field(pair, dict, "value"), depth)
        for pair in _objects(owner, name)
    }


def _value(value: dict[str, Any], depth: int) -> Any:
    if depth > MAX_NESTING:
        raise InputError(TOO_DEEP)
    for name, held in value.items():
        match name if held is not None else None:
            case "stringValue" | "string_value":
                return _text(value, name)
            case "bytesValue" | "bytes_value":
                return _base64(_text(value, name), name).decode(errors="replace")
            case "intValue" | "int_value":
                return _integer(held, name, -(2**63), 2**63)
            case "doubleValue" | "double_value":
                return _double(held)
            case "boolValue" | "bool_value":
                return _field(value, bool, name)
            case "arrayValue" | "array_value":
                return [_value(v, depth + 1) for v in _objects(_field(value, dict, name), "values")]
            case "kvlistValue" | "kvlist_value":
                return _attributes(_field(value, dict, name), "values", depth + 1)
    return None


def _double(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError("doubleValue should be a number") from None
    return number if math.isfinite(number) else None


def _text(owner: dict[str, Any], *names: str) -> str:
    return encodable(_field(owner, str, *names))


def _objects(owner: dict[str, Any], *names: str) -> list[dict[str, Any]]:
    items: list[Any] = _field(owner, list, *names)
    if not all(isinstance(item, dict) for item in items):
        raise InputError(f"{names[0]} should be a list of objects")
    return items


def _field(owner: dict[str, Any], kind: type, *names: str) -> Any:
    """The first of these fields that is there, or else an empty one."""
    for name in names:
        if (value := owner.get(name)) is not None:
            if not isinstance(value, kind):
                expected: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}
                raise InputError(f"{name} should be {expected.get(kind, 'true or false')}")
            return value
    return kind()
