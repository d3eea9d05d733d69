"""OpenLLMetry: the GenAI conventions, with `traceloop.*` attributes and envelopes of its own."""

from typing import Any

from riskwake.formats.dialects import calls, genai, langgraph, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.parts import Call
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.otlp.span import Attributes, Span

KEYS = ("traceloop.span.kind", "traceloop.workflow.name", "gen_ai.workflow.nodes")


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    if "gen_ai.workflow.nodes" in attributes:  # a graph's outline, beside the spans of its work
        return {}
    metadata = values.under(attributes, "traceloop.association.properties.")
    fields = _read(span, metadata)
    agent = langgraph.agent_of(metadata) or fields.get("agent")
    return fields | {"agent": agent, "metadata": metadata}


def _read(span: Span, metadata: Attributes) -> dict[str, Any]:
    attributes = span.attributes
    kind = attributes.get("traceloop.span.kind")
    entity = first(attributes, "traceloop.entity.name") or span.name
    given, output = _held(attributes, "input"), _held(attributes, "output")
    if kind == "tool":
        return _tool(entity, attributes, metadata)
    if attributes.get(genai.OPERATION) == "vector_db_retrieve":
        call = Call(entity, mapping(values.payload(given)).get("query"))
        return calls.retrieval(call, mapping(values.payload(output)).get("documents"))
    if kind == "workflow":
        asked = mapping(values.payload(given))
        return {"task": langgraph.request_in(asked.get("inputs", asked))}
    if langgraph.is_node(metadata, entity):
        update = mapping(values.payload(output)).get("outputs")
        return langgraph.node_fields(str(entity), given, update)
    if kind == "agent":
        name = first(attributes, "traceloop.entity.name", "gen_ai.agent.name") or span.name
        said = Message(content=values.text(values.payload(output)))
        return {"role": "agent", "agent": values.name(name), "message": said}
    return genai.read(span)


def _tool(entity: Any, attributes: Attributes, metadata: Attributes) -> dict[str, Any]:
    given = values.payload(_held(attributes, "input", "gen_ai.tool.call.arguments"))
    output = _held(attributes, "output", "gen_ai.tool.call.result")
    if mapping(held := values.parsed(output)).keys() == {"output", "kwargs"}:  # from LangChain
        output = held["output"]
    call = Call(
        attributes.get("gen_ai.tool.name", entity),
        mapping(given).get("inputs", values.arguments(given)),
        attributes.get("gen_ai.tool.call.id", metadata.get("lc_tool_call_id")),
    )
    return calls.tool(call, output, attributes.get("gen_ai.tool.description"))


def _held(attributes: Attributes, side: str, *others: str) -> Any:
    return first(attributes, f"traceloop.entity.{side}", f"gen_ai.task.{side}", *others)
