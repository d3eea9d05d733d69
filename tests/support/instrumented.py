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
    from graphs import Scripted, chain, saying, tool_results
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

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


def run_handover():
    """LangGraph raises to hand over and to pause, and neither is an error."""
    from graphs import Scripted, saying
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command, interrupt

    class Manuals(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("Widgets are 4 each.")]

    @tool
    def ask_agent(question: str) -> str:
        """Asks a colleague."""
        return "Go ahead."

    def triage(state):
        Manuals().invoke("widget price")
        ask_agent.invoke({"question": "May I?"})
        Scripted(script=lambda _: saying(PLAN, -0.1), name="agent_model").invoke(state["messages"])
        return Command(goto="approve", graph=Command.PARENT)

    def approve(state):
        interrupt("May we?")

    desk = StateGraph(MessagesState).add_node(triage).add_edge(START, "triage")
    graph = StateGraph(MessagesState).add_node("desk", desk.compile()).add_node(approve)
    app = graph.add_edge(START, "desk").compile(InMemorySaver())
    app.invoke({"messages": [("user", TASK)]}, {"configurable": {"thread_id": "1"}})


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


def instrument(instrumentation, provider):
    if instrumentation == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    Instrumentor().instrument(tracer_provider=provider)


def main(instrumentation, out, endpoint=None):
    def save(path):
        path.write_bytes(encode_spans(kept.get_finished_spans()).SerializeToString())
        kept.clear()

    provider = TracerProvider(resource=Resource({"service.name": "widgets"}))
    provider.add_span_processor(SimpleSpanProcessor(kept := InMemorySpanExporter()))
    trace.set_tracer_provider(provider)
    if instrumentation != "autogen":
        instrument(instrumentation, provider)
        run_handover()
        save(Path(out).with_stem("handover"))
    provider.add_span_processor(span_processor())
    if endpoint:
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
    (run_autogen if instrumentation == "autogen" else run_langgraph)()
    save(Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
