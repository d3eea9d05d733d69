"""LangSmith's SDK, when it exports by OpenTelemetry."""

from typing import Any

from riskwake.formats.dialects import genai, traced, values
from riskwake.formats.otlp.span import Span

KIND, INPUT, OUTPUT = "langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion"
METADATA, TAGS = "langsmith.metadata.", "langsmith.span.tags"


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    # Its server also takes other conventions' names, so spans that were made by hand use them.
    asked_in, given = genai.messages_in(attributes, (*genai.PROMPTS, "input.value"))
    said_in, output = genai.messages_in(attributes, (*genai.REPLIES, "output.value"))
    # Its inputs and outputs are always objects, so any other value is put in one.
    if isinstance(held := values.parsed(output), dict) and held.keys() <= {"output", "outputs"}:
        output = values.first(held, "output", "outputs")
    call = traced.Traced(
        attributes[KIND],
        (asked_in, said_in),
        given,
        output,
        values.under(attributes, METADATA) | {"tags": attributes.get(TAGS)},
        attributes.get("gen_ai.request.model"),
        genai.usage(attributes),
        attributes.get("gen_ai.tool.definitions"),
    )
    return traced.read(span, call)
