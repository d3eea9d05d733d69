"""Langfuse's SDKs, from version 3."""

from typing import Any

from riskwake.formats.dialects import genai, traced, values
from riskwake.formats.dialects.values import first
from riskwake.formats.otlp.span import Attributes, Span

PREFIX = "langfuse.observation."
KIND, INPUT, OUTPUT = f"{PREFIX}type", f"{PREFIX}input", f"{PREFIX}output"
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes, metadata = span.attributes, _metadata(span.attributes)
    kind = str(attributes.get(KIND, "span")).lower()
    if kind == "span" and first(attributes, *_TOOL_NAMES):  # before tools had a type
        kind = "tool"
    call = traced.Traced(
        kind,
        (INPUT, OUTPUT),
        first(attributes, INPUT, "langfuse.trace.input"),
        attributes.get(OUTPUT),
        metadata,
        first(attributes, f"{PREFIX}model.name", "gen_ai.request.model"),
        attributes.get(f"{PREFIX}usage_details") or genai.usage(attributes),
        metadata.pop("tools", None),
    )
    fields = traced.read(span, call)
    if attributes.get(f"{PREFIX}level") == "ERROR" and span.error is None:
        fields["error"] = "error"
        fields["error_message"] = values.text(attributes.get(f"{PREFIX}status_message"))
    return fields


def _metadata(attributes: Attributes) -> dict[str, Any]:
    """It comes as one attribute a key, or as one object."""
    found: dict[str, Any] = {}
    for key in ("langfuse.trace.metadata", f"{PREFIX}metadata"):
        found |= values.mapping(values.payload(attributes.get(key)))
        found |= {k: values.payload(v) for k, v in values.under(attributes, f"{key}.").items()}
    for name in ("release", "version", "environment", "trace.tags"):
        if value := attributes.get(f"langfuse.{name}"):
            found[name.removeprefix("trace.")] = value
    return found
