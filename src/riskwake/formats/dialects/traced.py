"""Tracers that record any function alike: its kind, what went in and what came out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from riskwake.formats.dialects import calls, exchange, langgraph, logprobs, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.parts import Call
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.otlp.span import Span

_MODELS = ("llm", "chat_model", "generation")
_NOT_THE_APP = ("embedding", "evaluator", "guardrail", "reranker", "parser", "prompt", "event")


@dataclass
class Traced:
    kind: Any
    keys: tuple[str, str]
    """The attributes that hold its input and its output."""
    given: Any
    output: Any
    metadata: Mapping[str, Any] = field(default_factory=dict)
    model: Any = None
    usage: Any = None
    tools: Any = None


def read(span: Span, traced: Traced) -> dict[str, Any]:
    """The fields of an Observation."""
    kind, metadata = str(traced.kind).lower(), traced.metadata
    named = first(span.attributes, "gen_ai.agent.name", "agent.name", "graph.node.id", "agent_name")
    fields: dict[str, Any] = {
        "agent": values.name(named) or langgraph.agent_of(metadata),
        "metadata": metadata,
    }
    if kind in _MODELS:
        return fields | _model(traced)
    if kind in ("tool", "retriever"):
        return fields | _tool(span, traced, retrieves=kind == "retriever")
    if kind in _NOT_THE_APP:
        return fields
    if langgraph.is_node(metadata, span.name):
        return fields | langgraph.node_fields(
            span.name, traced.given, values.payload(traced.output)
        )
    if "langgraph_node" in metadata:  # a router, or middleware
        return fields
    # LangChain's callbacks call anything an agent that has "agent" in its name.
    is_piece = langgraph.is_runnable(span.name) or "seq:step:" in str(metadata.get("tags"))
    if kind == "agent" and not is_piece:
        fields |= {"role": "agent", "message": Message(**calls.answer(traced.output))}
        fields["agent"] = fields["agent"] or values.name(span.name)
    return fields | {"task": langgraph.request_in(traced.given)}


def _model(traced: Traced) -> dict[str, Any]:
    request, reply = exchange.request(traced.given), exchange.reply(traced.output)
    return calls.model(
        request._replace(tools=request.tools or traced.tools),
        reply._replace(usage=traced.usage or reply.usage),
        traced.keys,
        name=traced.model or traced.metadata.get("ls_model_name"),
        signals=logprobs.signals_in(traced.output),
    )


def _tool(span: Span, traced: Traced, *, retrieves: bool) -> dict[str, Any]:
    attributes = span.attributes
    call_id = first(attributes, "gen_ai.tool.call.id", "tool_call_id", "ai.toolCall.id")
    call = Call(
        first(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
        or span.name.removeprefix("execute_tool "),
        values.arguments(values.payload(traced.given)),
        values.payload(call_id) or first(traced.metadata, "lc_tool_call_id", "tool_call_id"),
    )
    if not retrieves:
        return calls.tool(call, traced.output)
    found = values.payload(traced.output)
    return calls.retrieval(call, mapping(found).get("documents", found))
