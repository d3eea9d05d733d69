"""MLflow Tracing, whose every attribute is JSON."""

from typing import Any

from riskwake.formats.dialects import traced
from riskwake.formats.dialects.values import mapping, payload
from riskwake.formats.otlp.span import Span

KIND, INPUT, OUTPUT = "mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    call = traced.Traced(
        payload(attributes[KIND]),
        (INPUT, OUTPUT),
        attributes.get(INPUT),
        attributes.get(OUTPUT),
        mapping(payload(attributes.get("metadata"))),
        payload(attributes.get("mlflow.llm.model")),
        attributes.get("mlflow.chat.tokenUsage"),
        attributes.get("mlflow.chat.tools"),
    )
    return traced.read(span, call)
