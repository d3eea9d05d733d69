"""One three-agent run with two tools, under a real instrumentation. They patch globally, so this
is a script: `instrumented.py INSTRUMENTATION OUT [ENDPOINT]`."""

import asyncio
import json
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from riskwake.monitor.processor import span_processor

TASK = "What do three widgets cost?"
PLAN, FINDING, ANSWER = "Look up price and stock.", "They are 4 each.", "12, and plenty are left."
TOOLS = ("get_price", "get_stock")


def get_price(item: str) -> str:
    """The unit price."""
    return "4 EUR"


def get_stock(item: str) -> str:
    """The units in stock."""
    raise RuntimeError("inventory is down")


def run_langgraph():
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from graphs import Scripted, chain, saying, tool_results

    def node(name, script):
        def speak(state):
            return {"messages": [Scripted(script=script).invoke(state["messages"])]}

        speak.__name__ = name
        return speak

    def research(prompt):
        calls = [{"name": tool, "args": {"item": "widget"}, "id": tool} for tool in TOOLS]
        return saying(FINDING, -0.1) if tool_results(prompt) else AIMessage("", tool_calls=calls)

    inner = StateGraph(MessagesState)
    inner.add_node(node("model", research))
    inner.add_node(ToolNode([get_price, get_stock], handle_tool_errors=True))
    inner.add_edge(START, "model").add_edge("tools", "model")
    inner.add_conditional_edges("model", tools_condition)
    chain(
        node("planner", lambda _: saying(PLAN, -0.1)),
        inner.compile(name="researcher"),
        node("writer", lambda _: saying(ANSWER, -2)),
        state=MessagesState,
    ).invoke({"messages": [("user", TASK)]})


def run_autogen():
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_core import FunctionCall
    from autogen_core.models import CreateResult, RequestUsage
    from autogen_ext.models.replay import ReplayChatCompletionClient

    def agent(name, *replies, **options):
        able = {"function_calling": True, "vision": False, "json_output": False}
        info = {**able, "family": "unknown", "structured_output": False}
        return AssistantAgent(name, ReplayChatCompletionClient(replies, info), **options)

    calling = CreateResult(
        finish_reason="function_calls",
        content=[FunctionCall(tool, json.dumps({"item": "widget"}), tool) for tool in TOOLS],
        usage=RequestUsage(1, 1),
        cached=False,
    )
    tools = {"tools": [get_price, get_stock], "reflect_on_tool_use": True}
    team = [agent("planner", PLAN), agent("researcher", calling, FINDING, **tools)]
    asyncio.run(RoundRobinGroupChat([*team, agent("writer", ANSWER)], max_turns=3).run(task=TASK))


def main(instrumentation, out, endpoint=None):
    provider = TracerProvider(resource=Resource({"service.name": "widgets"}))
    provider.add_span_processor(SimpleSpanProcessor(kept := InMemorySpanExporter()))
    provider.add_span_processor(span_processor())
    if endpoint:
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
    trace.set_tracer_provider(provider)
    if instrumentation == "autogen":
        run_autogen()
    else:
        if instrumentation == "openinference":
            from openinference.instrumentation.langchain import (
                LangChainInstrumentor as Instrumentor,
            )
        else:
            from opentelemetry.instrumentation.langchain import (
                LangchainInstrumentor as Instrumentor,
            )
        Instrumentor().instrument(tracer_provider=provider)
        run_langgraph()
    Path(out).write_bytes(encode_spans(kept.get_finished_spans()).SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
