"""OTLP's protobuf encoding."""

import math
from collections.abc import Iterable
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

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
from riskwake.model.errors import InputError

Request = TypeVar("Request", bound=Message)

_PRINTABLE = bytes(range(32, 256))


def decode(body: bytes) -> list[Span]:
    request = _parse(ExportTraceServiceRequest, body, "trace")
    spans: list[Span] = []
    check_count(len(request.resource_spans))
    check_count(sum(len(group.scope_spans) for group in request.resource_spans))
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            check_count(len(spans) + len(scope.spans))
            made_by = scoped(resource, scope.scope.name)
            spans += [_span(span, made_by) for span in scope.spans]
    return spans


def decode_logs(body: bytes) -> list[Span]:
    spans: list[Span] = []
    for group in _parse(ExportLogsServiceRequest, body, "logs").resource_logs:
        resource = _attributes(group.resource.attributes)
        for record in (record for scope in group.scope_logs for record in scope.log_records):
            spans += logs.as_spans(
                (record.trace_id.hex(), record.span_id.hex()),
                getattr(record, "event_name", ""),  # since OTLP 1.5
                record.time_unix_nano or record.observed_time_unix_nano,
                _attributes(record.attributes),
                _value(record.body),
                resource,
            )
            check_count(len(spans))
    return spans


def _parse(kind: type[Request], body: bytes, signal: str) -> Request:
    if len(body) > MAX_VALUES_AT_ONCE:
        # Each short field has a length below 32, so this bounds how many there are.
        check_values(len(body.translate(None, _PRINTABLE)))
    try:
        return kind.FromString(body)
    except DecodeError:
        raise InputError(
            f"not an OTLP {signal} request in protobuf, or nested too deeply"
        ) from None


def encode(spans: Iterable[Span]) -> bytes:
    request = ExportTraceServiceRequest()
    resource = None
    for span in spans:
        if span.resource != resource:
            resource, group = span.resource, request.resource_spans.add()
            _fill(group.resource.attributes, resource)
            scope = group.scope_spans.add()
        encoded = scope.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.id),
            parent_span_id=bytes.fromhex(span.parent_id),
            name=span.name,
            start_time_unix_nano=span.started_ns,
            end_time_unix_nano=span.ended_ns,
        )
        _fill(encoded.attributes, span.attributes)
        if span.error is not None:
            encoded.status.code = trace_pb2.Status.STATUS_CODE_ERROR
            encoded.status.message = span.error
        for trace_id, span_id in span.links:
            encoded.links.add(trace_id=bytes.fromhex(trace_id), span_id=bytes.fromhex(span_id))
        for name, attributes in span.events:
            _fill(encoded.events.add(name=name).attributes, attributes)
    return request.SerializeToString()


def _span(span: trace_pb2.Span, resource: Attributes) -> Span:
    status = span.status
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _attributes(span.attributes),
        resource,
        status.message if status.code == STATUS_ERROR else None,
        [(link.trace_id.hex(), link.span_id.hex()) for link in span.links[:1024]],
        [(event.name, _attributes(event.attributes)) for event in span.events[-1024:]],
    )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    # Asking for the two commonest types is quicker than asking which type it is.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value)
        for pair in pairs
    }


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "bytes_value":  # as some versions of LangSmith's SDK send JSON
            return value.bytes_value.decode(errors="replace")
        case "int_value":
            return value.int_value
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else None
        case "bool_value":
            return value.bool_value
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
    return None


def _fill(pairs: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        _set(pairs.add(key=key).value, value)


def _set(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, dict):
        target.kvlist_value.SetInParent()
        _fill(target.kvlist_value.values, value)
    elif isinstance(value, list | tuple):
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
