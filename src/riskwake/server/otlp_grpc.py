"""OTLP over gRPC."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from riskwake.formats.otlp import protobuf
from riskwake.formats.otlp.span import Span
from riskwake.model.errors import InputError
from riskwake.server.access import demand
from riskwake.server.receiver import MAX_WAITING, REQUESTS
from riskwake.server.refusal import RETRY_SECONDS, Refusal
from riskwake.server.service import Service

_SERVICES = {  # whose answers are alike on the wire
    "opentelemetry.proto.collector.trace.v1.TraceService": protobuf.decode,
    "opentelemetry.proto.collector.logs.v1.LogsService": protobuf.decode_logs,
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def listen(service: Service, port: int) -> tuple[grpc.Server, int]:
    """A server that is bound but not started, and its port."""
    settings = service.settings
    # On the wire a stream of one message is a unary call; this way the token is checked first.
    exports: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        name: grpc.stream_unary_rpc_method_handler(partial(_export, service, decode))
        for name, decode in _SERVICES.items()
    }
    server = grpc.server(
        ThreadPoolExecutor(2 * MAX_WAITING, "riskwake-grpc"),
        [grpc.method_handlers_generic_handler(name, {"Export": e}) for name, e in exports.items()],
        options=[
            ("grpc.max_receive_message_length", settings.max_body_bytes),
            ("grpc.so_reuseport", 0),
        ],
    )
    address = settings.address(port)
    try:
        if settings.tls_key and settings.tls_cert:
            pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
            return server, server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        return server, server.add_insecure_port(address)
    except RuntimeError:
        raise InputError(f"cannot listen on {address}; choose another --grpc-port") from None


def _export(
    service: Service,
    decode: Callable[[bytes], list[Span]],
    messages: Iterator[bytes],
    context: grpc.ServicerContext,
) -> bytes:
    authorization = str(dict(context.invocation_metadata()).get("authorization", ""))
    try:
        demand(service.settings.tokens.rights(authorization), "ingest")
        with service.receiver.room() as reserve:
            reserve("requests", 1)
            body = next(messages, None)
            if body is None:  # gRPC has refused it already, for its size or its compression
                raise Refusal(413, "the request holds no message that can be read")
            reserve("bytes", len(body))
            answer = service.receiver.export(body, decode)
    except Refusal as refusal:
        REQUESTS.labels("grpc", refusal.status).inc()
        if refusal.status == 503:
            context.set_trailing_metadata(_retry_later(refusal))
        context.abort(_CODES[refusal.rpc_code], str(refusal))
    REQUESTS.labels("grpc", 200).inc()
    return answer.SerializeToString()


def _retry_later(refusal: Refusal) -> tuple[tuple[str, bytes], ...]:
    retry = RetryInfo(retry_delay={"seconds": RETRY_SECONDS})
    status = Status(code=refusal.rpc_code, message=str(refusal))
    status.details.add().Pack(retry)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),  # where Python's exporter looks
    )
