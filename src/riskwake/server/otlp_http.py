"""OTLP over HTTP."""

from collections.abc import Callable
from typing import Any

import anyio
from fastapi import APIRouter, Request, Response
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.error_details_pb2 import BadRequest  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from starlette.requests import ClientDisconnect

from riskwake.formats.otlp import json, protobuf
from riskwake.formats.otlp.span import Span
from riskwake.server.dependencies import Served, needs
from riskwake.server.receiver import REQUESTS
from riskwake.server.refusal import Refusal
from riskwake.server.service import Service
from riskwake.util.faults import warn_once

PATH, LOGS_PATH = "/v1/traces", "/v1/logs"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
_COMPRESSIONS = ("gzip", "deflate")  # Python's exporter offers both
_METRICS_PATH = "/v1/metrics"
_UPLOAD_SECONDS = 30

_BODY: dict[str, Any] = {"requestBody": {"content": {PROTOBUF: {}, JSON: {}}}}

router = APIRouter(tags=["OTLP"])


@router.post(PATH, dependencies=[needs("ingest")], openapi_extra=_BODY)
async def export_traces(request: Request, service: Served) -> Response:
    """OTLP/HTTP, plain or compressed. A 200 means that the spans are durable."""
    return _respond(request, 200, await _export(request, service, protobuf.decode))


@router.post(LOGS_PATH, dependencies=[needs("ingest")], openapi_extra=_BODY)
async def export_logs(request: Request, service: Served) -> Response:
    """OTLP/HTTP logs. GenAI messages and evaluations are kept, and all others are dropped."""
    answer = await _export(request, service, protobuf.decode_logs)
    # The two answers differ only in a field's name.
    return _respond(request, 200, ExportLogsServiceResponse.FromString(answer.SerializeToString()))


async def _export(
    request: Request, service: Service, from_protobuf: Callable[[bytes], list[Span]]
) -> Message:
    decode = {PROTOBUF: from_protobuf, JSON: json.decode}.get(_media_type(request))
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if decode is None or encoding not in ("", "identity", *_COMPRESSIONS):
        raise Refusal(415, f"send {PROTOBUF} or {JSON}, plain or with gzip or deflate")
    receiver = service.receiver
    receiver.check_size(int(request.headers.get("content-length", 0)))
    with receiver.room() as reserve:
        body = await _body(request, reserve)
        reserve("requests", 1)
        return await anyio.to_thread.run_sync(
            lambda: receiver.export(body, decode, compressed=encoding in _COMPRESSIONS)
        )


def is_from_exporter(request: Request) -> bool:
    return request.scope["path"].startswith("/v1/") or _media_type(request) == PROTOBUF


def misdirected(request: Request) -> str:
    """Why no route takes it. That is logged here too, since exporters show only the status."""
    if request.scope["path"] == _METRICS_PATH:
        cause = "riskwake takes traces and logs only; set OTEL_METRICS_EXPORTER to none"
    else:
        cause = (
            f"spans are posted to {PATH}, which an exporter adds to OTEL_EXPORTER_OTLP_ENDPOINT "
            "but not to OTEL_EXPORTER_OTLP_TRACES_ENDPOINT or its `endpoint` argument"
        )
    warn_once(f"an export was refused: {cause}")
    return cause


def refuse(request: Request, refusal: Refusal) -> Response:
    status = Status(code=refusal.rpc_code, message=str(refusal))
    if refusal.status == 400:
        status.details.add().Pack(BadRequest(field_violations=[{"description": str(refusal)}]))
    response = _respond(request, refusal.status, status)
    response.headers.update(refusal.headers)
    return response


async def _body(request: Request, reserve: Callable[[str, int], None]) -> bytes:
    chunks = []
    try:
        with anyio.fail_after(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                reserve("bytes", len(chunk))
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(503, f"the body did not arrive within {_UPLOAD_SECONDS} seconds") from None
    return b"".join(chunks)


def _respond(request: Request, status: int, message: Message) -> Response:
    if request.scope["path"] not in (LOGS_PATH, _METRICS_PATH):  # a refusal counts as lost spans
        REQUESTS.labels("http", status).inc()
    if _media_type(request) == JSON:
        return Response(json_format.MessageToJson(message, indent=None), status, media_type=JSON)
    return Response(message.SerializeToString(), status, media_type=PROTOBUF)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
