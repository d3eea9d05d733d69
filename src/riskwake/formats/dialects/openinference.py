"""OpenInference."""

from typing import Any

from riskwake.formats.dialects import calls, chat, exchange, langgraph, logprobs, values
from riskwake.formats.dialects.exchange import Reply, Request
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.parts import Call
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.otlp.span import SCOPE, Attributes, Span

KIND = "openinference.span.kind"
_NOT_THE_APP = ("EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR", "PROMPT")


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    metadata = mapping(values.parsed(attributes.get("metadata")))
    named = first(attributes, "agent.name", "graph.node.id", "gen_ai.agent.name")
    agent = values.name(named) or langgraph.agent_of(metadata)
    fields: dict[str, Any] = {"agent": agent, "metadata": metadata}
    kind, given = _kind(span), attributes.get("input.value")
    if kind == "LLM":
        return fields | _model(attributes)
    if kind in ("TOOL", "RETRIEVER"):
        return fields | _tool(span, metadata)
    if langgraph.is_node(metadata, span.name):
        return fields | langgraph.node_fields(span.name, given, _payload(attributes, "output"))
    if "langgraph_node" in metadata or kind in _NOT_THE_APP:
        return fields
    if kind == "AGENT":
        fields["agent"] = agent or values.name(span.name)
        if not str(span.resource.get(SCOPE)).endswith(".langchain"):  # where it is only a name
            output = _payload(attributes, "output")
            said = Message(content=values.text(output) if isinstance(output, str) else None)
            fields |= {"role": "agent", "message": said}
    asked = values.payload(given)
    return fields | {"task": langgraph.request_in(mapping(asked).get("task", asked))}


def _kind(span: Span) -> str:
    """The LangChain instrumentor calls anything an AGENT that has "agent" in its name."""
    attributes = span.attributes
    if (kind := str(attributes[KIND]).upper()) != "AGENT":
        return kind
    if "tool.name" in attributes:
        return "TOOL"
    # Other libraries' agents may have a model's parameters, but not LangChain's `_type` in them.
    if "_type" in mapping(values.parsed(attributes.get("llm.invocation_parameters"))):
        return "LLM"
    return "CHAIN" if langgraph.is_runnable(span.name) else kind


def _model(attributes: Attributes) -> dict[str, Any]:
    """The flattened messages are read first, and else the provider's own request and reply."""
    keys = ["llm.input_messages", "llm.output_messages"]
    listed = attributes.get("llm.prompts") or _column(attributes, "llm.prompts", "prompt", "text")
    request = exchange.request(values.numbered(attributes, keys[0]) or listed or None)
    if not request.turns:
        request, keys[0] = exchange.request(attributes.get("input.value")), "input.value"
    completions = _column(attributes, "llm.choices", "completion", "text")
    turns = exchange.reply(values.numbered(attributes, keys[1]) or completions[:1]).turns
    if not any(turn.text or turn.calls for turn in turns) and "output.value" in attributes:
        turns, keys[1] = exchange.reply(attributes["output.value"]).turns or turns, "output.value"
    if turns and (error := chat.ending({"finish_reason": attributes.get("llm.finish_reason")})):
        turns = [turns[0]._replace(error=error), *turns[1:]]
    usage = {
        "input": attributes.get("llm.token_count.prompt"),
        "output": attributes.get("llm.token_count.completion"),
    }
    tools = _column(attributes, "llm.tools", "tool", "json_schema") or request.tools
    return calls.model(
        Request(request.turns, tools),
        Reply(turns, usage=usage),
        (keys[0], keys[1]),
        name=attributes.get("llm.model_name"),
        signals=logprobs.signals_in(attributes.get("output.value")),
    )


def _column(attributes: Attributes, prefix: str, item: str, field: str) -> list[Any]:
    """The values of `prefix.0.item.field`, `prefix.1.item.field` and so on."""
    found: list[Any] = []
    while (value := attributes.get(f"{prefix}.{len(found)}.{item}.{field}")) is not None:
        found.append(value)
    return found


def _tool(span: Span, metadata: Attributes) -> dict[str, Any]:
    attributes = span.attributes
    call_id = first(attributes, "tool_call.id", "tool.id", "gen_ai.tool.call.id")
    call = Call(
        attributes.get("tool.name", span.name),
        attributes.get("input.value"),
        call_id or metadata.get("lc_tool_call_id"),
    )
    if documents := _column(attributes, "retrieval.documents", "document", "content"):
        return calls.retrieval(call, documents)
    return calls.tool(call, attributes.get("output.value"), attributes.get("tool.description"))


def _payload(attributes: Attributes, side: str) -> Any:
    value = attributes.get(f"{side}.value")
    if attributes.get(f"{side}.mime_type") == "application/json":
        return values.parsed(value)
    return values.text(value)
