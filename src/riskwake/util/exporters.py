"""Where this process exports spans, and whether message text may go with them."""

from functools import cache
from typing import TYPE_CHECKING

from opentelemetry import trace

from riskwake.util.environment import setting
from riskwake.util.exiting import at_exit
from riskwake.util.faults import contained, warn_once

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider


def content_opted_in() -> bool:
    capture = setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") or ""
    return capture.upper() in ("SPAN_ONLY", "SPAN_AND_EVENT", "TRUE")


def users_provider() -> trace.TracerProvider | None:
    """The app's own; failing that, a private one, if the OTEL_* settings ask for export."""
    provider = trace.get_tracer_provider()
    return _from_environment() if isinstance(provider, trace.ProxyTracerProvider) else provider


def flush_spans(timeout: float) -> bool:
    flush = getattr(users_provider(), "force_flush", None)
    return flush is None or flush(max(1, int(timeout * 1000))) is not False


def _otlp_setting(name: str) -> str:
    given = (setting(f"OTEL_EXPORTER_OTLP_{signal}{name}") for signal in ("TRACES_", ""))
    return next(filter(None, given), "")


def exporter_names() -> list[str]:
    """Entry points of the SDK. Unlike it, we export nothing unasked, and default to HTTP."""
    unless_told = "otlp" if _otlp_setting("ENDPOINT") else "none"
    wanted = (setting("OTEL_TRACES_EXPORTER") or unless_told).lower().replace(",", " ")
    otlp = "otlp_proto_grpc" if _otlp_setting("PROTOCOL").lower() == "grpc" else "otlp_proto_http"
    return [otlp if name == "otlp" else name for name in wanted.split() if name != "none"]


@cache
def _from_environment() -> "TracerProvider | None":
    if not (names := exporter_names()):
        return None
    from importlib.metadata import entry_points

    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider, installed = TracerProvider(), entry_points(group="opentelemetry_traces_exporter")
    for name in names:
        if name not in installed.names:
            warn_once(f"OTEL_TRACES_EXPORTER names {name!r}, which is not installed")
            continue
        with contained("spans"):
            provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
    at_exit(provider.force_flush)  # its own `atexit` is skipped in a child of `multiprocessing`
    return provider
