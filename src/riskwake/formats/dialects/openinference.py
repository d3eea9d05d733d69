"""OpenInference."""

from typing import Any

from riskwake.formats.dialects import chat, langgraph, logprobs, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.otlp.span import Attributes, Span

KIND = "openinference.span.kind"


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    metadata = mapping(values.parsed(attributes.get("metadata")))
    named = first(attributes, "agent.name", "graph.node.id", "gen_ai.agent.name")
    fields: dict[str, Any] = {"agent": values.name(named) or langgraph.agent_of(metadata)}
    kind = str(attributes[KIND]).upper()
    if kind == "LLM":
        return fields | _model(attributes)
    if kind in ("TOOL", "RETRIEVER"):
        return fields | {"role": "tool", "message": _tool(span, metadata)}
    if langgraph.is_node(metadata, span.name):
        update = langgraph.node_fields(_payload(attributes, "output"))
        return fields | update | {"relayed": ()}
    if "langgraph_node" in metadata:  # a router, whose name alone can make it an AGENT
        return fields
    if kind == "AGENT":
        output = _payload(attributes, "output")
        said = Message(content=values.text(output) if isinstance(output, str) else None)
        fields |= {"role": "agent", "message": said}
        fields["agent"] = fields["agent"] or values.name(span.name)
    asked = values.parsed(attributes.get("input.value")) or _payload(attributes, "input")
    return fields | {"task": langgraph.request_in(mapping(asked).get("task", asked))}


def _model(attributes: Attributes) -> dict[str, Any]:
    prompt = chat.turns(values.numbered(attributes, "llm.input_messages"))
    output = chat.turns(values.numbered(attributes, "llm.output_messages"))
    if not prompt and isinstance(given := _payload(attributes, "input"), str):
        prompt = chat.turns(given)
    if not output:
        output = chat.turns(_answer(_payload(attributes, "output")))
    message = Message(
        **chat.prompt_fields(prompt),
        **chat.output_fields(output),
        signals=logprobs.signals_in(attributes.get("output.value")),
        model=values.name(attributes.get("llm.model_name")),
        input_tokens=values.count(attributes.get("llm.token_count.prompt")),
        output_tokens=values.count(attributes.get("llm.token_count.completion")),
    )
    return {"role": "model", "message": message, "task": chat.request_in(prompt)}


def _answer(output: Any) -> Any:
    """For a completion model, which has no output messages."""
    if isinstance(output, str):
        return output
    choices = values.items(first(mapping(output), "generations", "choices"))
    choice = values.items(choices[0])[:1] if choices else []
    return [mapping(each).get("message") or mapping(each).get("text") for each in choice]


def _tool(span: Span, metadata: Attributes) -> Message:
    attributes = span.attributes
    output = _payload(attributes, "output")
    result = chat.unwrapped(output) if mapping(output).get("type") == "tool" else {}
    documents = values.numbered(attributes, "retrieval.documents")
    texts = [values.text(mapping(mapping(d).get("document")).get("content")) for d in documents]
    content = result.get("content", attributes.get("output.value"))
    call_id = first(attributes, "tool_call.id", "tool.id", "gen_ai.tool.call.id")
    call = chat.tool_call(
        attributes.get("tool.name", span.name),
        attributes.get("input.value"),
        call_id or result.get("tool_call_id") or metadata.get("lc_tool_call_id"),
    )
    return Message(
        kind="tool",
        agent=call.name,
        content=values.text("\n\n".join(filter(None, texts)) or content),
        answers=call,
        error="error" if result.get("status") == "error" else None,
    )


def _payload(attributes: Attributes, side: str) -> Any:
    value = attributes.get(f"{side}.value")
    if attributes.get(f"{side}.mime_type") == "application/json":
        return values.parsed(value)
    return values.text(value)
