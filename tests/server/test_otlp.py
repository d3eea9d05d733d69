"""The receiver against the OTLP specification, with the stock exporters as its clients."""

import gzip
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import grpc
import pytest
from google.protobuf import json_format
from google.rpc.error_details_pb2 import BadRequest, RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from services import eventually
from traffic import PROTOBUF, Trace, team_run

from riskwake.formats.otlp import protobuf
from riskwake.server import receiver

JSON = {"content-type": "application/json; charset=utf-8"}
GZIP = {"content-encoding": "gzip"}


def grpc_export(port, body, **options):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        method = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
        return channel.unary_unary(method)(body, timeout=30, **options)


@pytest.mark.parametrize("compressed", ["NoCompression", "Gzip", "Deflate"])
@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_stock_exporters_yield_a_scored_run(shared, transport, compressed):
    if transport == "http":
        compression = Compression[compressed]
        exporter = HttpExporter(f"{shared.url}/v1/traces", compression=compression)
    else:
        compression = grpc.Compression[compressed]
        address = f"127.0.0.1:{shared.grpc_port}"
        exporter = GrpcExporter(address, insecure=True, compression=compression)
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("request") as root:
        for span in team_run().spans[:-1]:
            tracer.start_span("chat", attributes=span.attributes).end()
    provider.shutdown()

    run = shared.run(f"{root.context.trace_id:032x}")
    assert [(step["agent"], step["parents"]) for step in run["steps"]] == [
        ("planner", []),
        ("researcher", [0]),
        ("writer", [1]),
    ]
    assert run["status"] == "ended"
    assert run["steps"][-1]["risk"] == pytest.approx(0.865, abs=0.001)


def test_json_takes_any_case_either_integer_form_and_unknown_fields(shared):
    span = {
        "traceId": "AB" * 16,
        "spanId": "Cd" * 8,
        "startTimeUnixNano": "1700000000000000001",
        "endTimeUnixNano": 1700000000000000002,
        "kind": 1,
        "fromTheFuture": {"a": 1},
        "status": {"code": 2, "message": "out of stock"},
        "attributes": [{"key": "gen_ai.tool.name", "value": {"stringValue": "stock"}}],
    }
    body = gzip.compress(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    )
    response = shared.post("/v1/traces", content=body, headers=JSON | GZIP)
    assert (response.status_code, response.json()) == (200, {})
    assert response.headers["content-type"] == "application/json"
    run = shared.run("ab" * 16)
    assert (run["started_ns"], run["steps"][0]["signal"]) == (1700000000000000001, "error")


@pytest.mark.parametrize(("body", "headers"), [(b"", PROTOBUF), (b"{}", JSON)])
def test_an_empty_request_succeeds(shared, body, headers):
    response = shared.post("/v1/traces", content=body, headers=headers)
    assert (response.status_code, response.content) == (200, body)


def test_bad_spans_are_a_partial_success_and_the_rest_are_kept(shared):
    trace = team_run()
    good = trace.spans[0]
    bad = [
        replace(good, trace_id="abcdef"),
        replace(good, id="0" * 16),
        replace(good, id="1" * 16, ended_ns=2**63),
        replace(good, id="2" * 16, attributes={"riskwake.run.id": "r", "riskwake.step.id": "s"}),
    ]
    response = shared.send_spans([*bad, *trace.spans])
    partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    assert (response.status_code, partial.rejected_spans) == (200, 4)
    assert "16 bytes" in partial.error_message
    assert len(shared.run(trace.id)["steps"]) == 3


def nested_protobuf(depth):
    def field(tag, body):
        size, length = len(body), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([tag]) + length + bytes([size]) + body

    value = b""
    for _ in range(depth):
        value = field(0x2A, field(0x0A, value))
    return field(0x0A, field(0x0A, field(0x0A, field(0x12, value))))


def nested_json(depth):
    value = '{"arrayValue":{"values":[' * depth + "]}}" * depth
    return '{"resourceSpans":[{"resource":{"attributes":[{"key":"k","value":' + value + "}]}}]}"


REFUSED = {
    "not protobuf": (400, b"\xff\xff\xff", PROTOBUF),
    "deep protobuf": (400, nested_protobuf(500), PROTOBUF),
    "not json": (400, b"{", JSON),
    "not utf-8": (400, b'{"\xff": 1}', JSON),
    "a list": (400, b"[]", JSON),
    "wrong types": (400, b'{"resourceSpans": [{"scopeSpans": 7}]}', JSON),
    "deep json": (400, b"[" * 100_000, JSON),
    "deep value": (400, nested_json(100), JSON),
    "not gzip": (400, b"plain", PROTOBUF | GZIP),
    "cut gzip": (400, gzip.compress(b"{}")[:-4], JSON | GZIP),
    "gzip of empty parts": (400, gzip.compress(b"") * 2000, PROTOBUF | GZIP),
    "too many resources": (413, b"\n\0" * 200_000, PROTOBUF),
    "large": (413, bytes(2**20 + 1), PROTOBUF),
    "large once unzipped": (413, gzip.compress(b" " * 2**21), JSON | GZIP),
    "too many spans": (413, b"\x0a\x84\xb5\x18\x12\x80\xb5\x18" + b"\x12\0" * 200_000, PROTOBUF),
    "text": (415, b"hello", {"content-type": "text/plain"}),
    "brotli": (415, b"{}", JSON | {"content-encoding": "br"}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_has_its_status_and_a_status_body(shared, case):
    status, body, headers = REFUSED[case]
    response = shared.post("/v1/traces", content=body, headers=headers)
    assert response.status_code == status
    if "json" in headers["content-type"]:
        said = json_format.Parse(response.text, Status())
    else:
        said = Status.FromString(response.content)
    assert said.message
    assert [each.Is(BadRequest.DESCRIPTOR) for each in said.details] == [True] * (status == 400)


def test_a_body_of_no_declared_length_is_capped_too(shared):
    chunks = (bytes(2**16) for _ in range(17))
    assert shared.post("/v1/traces", content=chunks, headers=PROTOBUF).status_code == 413


def test_other_signals_and_methods_are_refused_in_kind(shared):
    lost = shared.metric("riskwake_otlp_requests_total", status="404")
    refusal = shared.post("/v1/metrics", content=b"{}", headers=JSON).json()
    assert (refusal["code"], "traces and logs only" in refusal["message"]) == (5, True)
    assert shared.metric("riskwake_otlp_requests_total", status="404") == lost
    assert shared.get("/v1/traces").status_code == 405


@pytest.mark.parametrize("path", ["/", "/v1/traces/", "/v1/traces/v1/traces"])
def test_an_exporter_with_the_wrong_path_is_told_which_setting_adds_it(shared, path):
    refusal = Status.FromString(shared.post(path, headers=PROTOBUF).content)
    assert "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" in refusal.message


@pytest.mark.parametrize(
    ("body", "options", "code"),
    [
        (b"\xff\xff", {}, "INVALID_ARGUMENT"),
        (bytes(2**21), {}, "RESOURCE_EXHAUSTED"),
        (bytes(2**21), {"compression": grpc.Compression.Gzip}, "RESOURCE_EXHAUSTED"),
    ],
    ids=["malformed", "large", "large once unzipped"],
)
def test_grpc_refuses_with_codes_that_are_not_retried(shared, body, options, code):
    with pytest.raises(grpc.RpcError) as refused:
        grpc_export(shared.grpc_port, body, **options)
    assert refused.value.code().name == code
    assert not refused.value.trailing_metadata()


def test_grpc_takes_an_empty_request(shared):
    assert grpc_export(shared.grpc_port, ExportTraceServiceRequest().SerializeToString()) == b""


def test_overload_asks_for_a_retry_and_the_retry_is_taken(shared, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_WAIT_SECONDS", 0.2)
    first, second = team_run(), team_run()
    with closing(sqlite3.connect(shared.service.store.name)) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")  # a store that has stalled
        stalled = pool.submit(shared.export, first)
        refused = eventually(lambda: (answer := shared.send_spans([])).is_error and answer)
        with pytest.raises(grpc.RpcError) as by_grpc:
            grpc_export(shared.grpc_port, protobuf.encode(second.spans))
        assert not stalled.done()
        other.rollback()
        stalled.result()

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    status = Status.FromString(dict(by_grpc.value.trailing_metadata())["grpc-status-details-bin"])
    assert by_grpc.value.code().name == "UNAVAILABLE"
    assert RetryInfo.FromString(status.details[0].value).retry_delay.seconds == 2
    assert shared.run(second.id) is None
    assert shared.run(shared.export(second).id)


def test_a_trace_with_nothing_to_score_says_so(shared):
    before, trace = shared.metric("riskwake_stepless_traces_total"), Trace()
    trace.span({"http.route": "/cart"})
    trace.end()
    response = shared.get(f"/api/v1/runs/{shared.export(trace).id}")
    assert response.status_code == 404
    assert response.json()["detail"].startswith("nothing to score: of this trace's 2 spans")
    assert shared.metric("riskwake_stepless_traces_total") == before + 1
