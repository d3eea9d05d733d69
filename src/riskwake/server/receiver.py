"""From the body of an OTLP request to its answer, in bounded memory, over HTTP or gRPC."""

import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from prometheus_client import Counter, Histogram

from riskwake.formats.otlp.span import Span, TooLarge
from riskwake.model.errors import InputError, StoreError
from riskwake.pipeline.intake.intake import Receipt
from riskwake.server.refusal import Refusal
from riskwake.util.faults import FAULTS, cause_of, log, warn_once

MAX_WAITING = 16
MAX_WAIT_SECONDS = 5  # exporters give up after 10
_BODIES_IN_MEMORY = 2
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_CHUNK_BYTES = 8192  # which inflate to 8 MiB at most
_MAX_GZIP_MEMBERS = 1024

REQUESTS = Counter("riskwake_otlp_requests", "OTLP requests answered.", ["transport", "status"])
DURATION = Histogram("riskwake_ingest_seconds", "From a request's last byte until it is durable.")


class Receiver:
    def __init__(self, accept: Callable[[Sequence[Span]], Receipt], max_body_bytes: int) -> None:
        self._accept = accept
        self.max_body_bytes = max_body_bytes
        self._too_large = f"a request may hold at most {max_body_bytes >> 20} MiB, decompressed"
        self._one_at_a_time = threading.Lock()  # a batch, parsed, is many times its size
        self._counting = threading.Lock()
        self._held = {"bytes": 0, "requests": 0}
        self._limits = {"bytes": _BODIES_IN_MEMORY * max_body_bytes, "requests": MAX_WAITING}

    @contextmanager
    def room(self) -> Iterator[Callable[[str, int], None]]:
        """Gives a function that reserves `bytes` or `requests` until the block ends, or refuses."""
        mine = dict.fromkeys(self._held, 0)

        def reserve(what: str, amount: int) -> None:
            if what == "bytes":
                self.check_size(mine[what] + amount)
            with self._counting:
                if self._held[what] + amount > self._limits[what]:
                    raise _overloaded()
                self._held[what] += amount
                mine[what] += amount

        try:
            yield reserve
        finally:
            with self._counting:
                for what, amount in mine.items():
                    self._held[what] -= amount

    def check_size(self, size: int) -> None:
        if size > self.max_body_bytes:
            raise Refusal(413, self._too_large)

    def export(
        self, body: bytes, decode: Callable[[bytes], list[Span]], *, compressed: bool = False
    ) -> ExportTraceServiceResponse:
        """Returns once the spans are durable."""
        began = time.monotonic()
        if not self._one_at_a_time.acquire(timeout=MAX_WAIT_SECONDS):
            raise _overloaded()
        try:
            receipt = self._accept(decode(self._unzipped(body) if compressed else body))
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(413 if isinstance(error, TooLarge) else 400, str(error)) from None
        except StoreError as error:
            raise unavailable(error) from None
        except Exception as error:
            raise fault(error) from None
        finally:
            self._one_at_a_time.release()
        DURATION.observe(time.monotonic() - began)
        response = ExportTraceServiceResponse()
        if receipt.rejected:
            response.partial_success.rejected_spans = receipt.rejected
            response.partial_success.error_message = receipt.reason
        return response

    def _unzipped(self, body: bytes) -> bytes:
        """Not by `gzip`, which spends half a minute on a body of empty members or padding."""
        unzipped, inflater, members = bytearray(), zlib.decompressobj(_GZIP_OR_ZLIB), 1
        try:
            for start in range(0, len(body), _CHUNK_BYTES):
                chunk = body[start : start + _CHUNK_BYTES]
                while chunk and members <= _MAX_GZIP_MEMBERS:
                    if inflater.eof:
                        inflater, members = zlib.decompressobj(_GZIP_OR_ZLIB), members + 1
                    unzipped += inflater.decompress(chunk)
                    chunk = inflater.unused_data
                    if len(unzipped) > self.max_body_bytes:
                        raise TooLarge(self._too_large)
        except zlib.error:
            raise InputError("the compressed data is damaged") from None
        if body and (not inflater.eof or members > _MAX_GZIP_MEMBERS):
            raise InputError("the compressed data is cut short, or in too many parts")
        return bytes(unzipped)


def unavailable(error: StoreError) -> Refusal:
    FAULTS.labels("store").inc()
    warn_once(str(error))
    return Refusal(
        503, "the store or broker cannot be reached, or is full; the server's log says why"
    )


def fault(error: Exception) -> Refusal:
    FAULTS.labels("server").inc()
    log.error("a request failed: %s", cause_of(error))
    return Refusal(500, "riskwake has a fault; the server's log says where")


def _overloaded() -> Refusal:
    return Refusal(503, "more spans are arriving than can be stored; send these again shortly")
