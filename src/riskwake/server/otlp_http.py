"""OTLP over HTTP."""

from collections.abc import Callable

import anyio
from fastapi import APIRouter, Request, Response
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from starlette.requests import ClientDisconnect

from riskwake.formats.otlp import json, protobuf
from riskwake.server.dependencies import Served, needs
from riskwake.server.receiver import REQUESTS
from riskwake.server.refusal import Refusal

PATH = "/v1/traces"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
_DECODERS = {PROTOBUF: protobuf.decode, JSON: json.decode}
_UPLOAD_SECONDS = 30

router = APIRouter(tags=["OTLP"])


@router.post(
    PATH,
    dependencies=[needs("ingest")],
    openapi_extra={"requestBody": {"content": {PROTOBUF: {}, JSON: {}}}},
)
async def export_traces(request: Request, service: Served) -> Response:
    """OTLP/HTTP, plain or gzipped. A 200 means that the spans are stored and scored."""
    decode = _DECODERS.get(_media_type(request))
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if decode is None or encoding not in ("", "identity", "gzip"):
        raise Refusal(415, f"send {PROTOBUF} or {JSON}, plain or with gzip")
    receiver = service.receiver
    receiver.check_size(int(request.headers.get("content-length", 0)))
    with receiver.room() as reserve:
        body = await _body(request, reserve)
        reserve("requests", 1)
        answer = await anyio.to_thread.run_sync(
            lambda: receiver.export(body, decode, gzipped=encoding == "gzip")
        )
    return _respond(request, 200, answer)


def refuse(request: Request, refusal: Refusal) -> Response:
    response = _respond(
        request, refusal.status, Status(code=refusal.rpc_code, message=str(refusal))
    )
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
        raise Refusal(408, f"the body did not arrive within {_UPLOAD_SECONDS} seconds") from None
    return b"".join(chunks)


def _respond(request: Request, status: int, message: Message) -> Response:
    REQUESTS.labels("http", status).inc()
    if _media_type(request) == JSON:
        return Response(json_format.MessageToJson(message, indent=None), status, media_type=JSON)
    return Response(message.SerializeToString(), status, media_type=PROTOBUF)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
