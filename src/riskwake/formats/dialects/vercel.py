"""The Vercel AI SDK up to version 6. Later ones follow the GenAI conventions."""

from typing import Any

from riskwake.formats.dialects import calls, exchange, genai, values
from riskwake.formats.dialects.parts import Call
from riskwake.formats.dialects.values import first
from riskwake.formats.otlp.span import Attributes, Span

KEYS = ("ai.operationId", "ai.toolCall.name", "ai.prompt.messages")
_TEXTS = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    operation = str(attributes.get("ai.operationId", span.name))
    fields: dict[str, Any] = {
        "agent": values.name(attributes.get("ai.telemetry.functionId")),
        "metadata": values.under(attributes, "ai.telemetry.metadata."),
    }
    if "ai.toolCall.name" in attributes:
        asked = first(attributes, "ai.toolCall.args", "ai.toolCall.input")
        call = Call(attributes["ai.toolCall.name"], asked, attributes.get("ai.toolCall.id"))
        return fields | calls.tool(
            call, first(attributes, "ai.toolCall.result", "ai.toolCall.output")
        )
    if operation.endswith((".doGenerate", ".doStream")):
        return fields | _model(attributes)
    return fields | {"task": calls.request_in(exchange.request(attributes.get("ai.prompt")).turns)}


def _model(attributes: Attributes) -> dict[str, Any]:
    message = {
        "role": "assistant",
        "content": first(attributes, *_TEXTS),
        "tool_calls": first(attributes, "ai.response.toolCalls", "ai.result.toolCalls"),
        "finish_reason": str(attributes.get("ai.response.finishReason")).replace("-", "_"),
    }
    usage = genai.usage(attributes) or values.under(attributes, "ai.usage.")
    request = exchange.request(attributes.get("ai.prompt.messages"))
    return calls.model(
        request._replace(tools=attributes.get("ai.prompt.tools")),
        exchange.reply(message)._replace(id=attributes.get("ai.response.id"), usage=usage),
        ("ai.prompt.messages", "ai.response.toolCalls"),
        name=first(attributes, "ai.model.id", "gen_ai.request.model"),
    )
