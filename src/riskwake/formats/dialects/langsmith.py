"""LangSmith's SDK, when it exports by OpenTelemetry."""

from typing import Any

from riskwake.formats.dialects import genai, traced, values
from riskwake.formats.otlp.span import Span

KIND, INPUT, OUTPUT = "langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion"
METADATA, TAGS = "langsmith.metadata.", "langsmith.span.tags"


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    output = attributes.get(OUTPUT)
    # Its inputs and outputs are always objects, so any other value is put in one.
    if isinstance(held := values.parsed(output), dict) and held.keys() <= {"output", "outputs"}:
        output = values.first(held, "output", "outputs")
    call = traced.Traced(
        attributes[KIND],
        (INPUT, OUTPUT),
        attributes.get(INPUT),
        output,
        values.under(attributes, METADATA) | {"tags": attributes.get(TAGS)},
        attributes.get("gen_ai.request.model"),
        genai.usage(attributes),
        attributes.get("gen_ai.tool.definitions"),
    )
    return traced.read(span, call)
