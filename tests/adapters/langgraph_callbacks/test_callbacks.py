"""Observing through callbacks. The release check also runs this file on LangGraph 1.0 and 1.2."""

import asyncio
import operator
import sys
from typing import Annotated, TypedDict

import pytest
from graphs import THREAD, Scripted, Streaming, calling, saying, tool_results
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

import riskwake
import riskwake.testing
import riskwake_langgraph


@pytest.fixture(autouse=True)
def unfit(monkeypatch):
    """Where the internals do fit, as if a later release had moved one."""
    if isinstance(riskwake_langgraph.adapter, riskwake_langgraph.LangGraphAdapter):
        monkeypatch.setitem(sys.modules, "riskwake_langgraph.graph", None)
    monkeypatch.setattr(riskwake_langgraph, "adapter", riskwake_langgraph._adapter_that_fits())
    with riskwake.testing.strict():
        yield


@pytest.fixture
def reports():
    with riskwake.capture() as reports:
        yield reports


@tool
def search(q: str) -> str:
    """Looks it up."""
    return f"found {q}"


def agent(model=Scripted, **options):
    model = model(
        script=lambda p: saying("done", -2) if tool_results(p) else calling("search", q="x")
    )

    def think(state):
        return {"messages": [model.invoke([SystemMessage("Find it."), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode([search]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", tools_condition).compile(**options)


def shape(report):
    return [(step.agent, sorted(step.parents)) for step in report.steps]


ASKED = {"messages": [("user", "Go.")]}
LOOP = [("user", []), ("think", [0]), ("search", [1]), ("think", [1, 2])]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_loop_is_recorded_and_checked(is_async, reports):
    app = riskwake.watch(
        agent(), check=lambda input, output: output["messages"][-1].text == "right"
    )
    config = {"metadata": {"release": "b"}}
    output = asyncio.run(app.ainvoke(ASKED, config)) if is_async else app.invoke(ASKED, config)
    (report,) = reports
    assert (output["messages"][-1].text, shape(report)) == ("done", LOOP)
    _, _, found, done = report.messages
    assert (found.content, found.answers.arguments) == ("found x", {"q": "x"})
    assert (done.signals.mean_logprob, done.input_tokens) == (-2, 7)
    assert (report.outcome.success, report.run.metadata) == (False, {"release": "b"})
    assert report.run.agents[0].instructions == "Find it."


def test_streams_and_the_apps_own_callbacks_are_as_they_were(reports):
    class Counting(BaseCallbackHandler):
        starts = 0

        def on_chat_model_start(self, *args, **kwargs):
            self.starts += 1

    counting = Counting()
    bare = agent().with_config(callbacks=[counting])
    for app in (bare, riskwake.watch(bare)):
        assert [next(iter(chunk)) for chunk in app.stream(ASKED)] == ["think", "tools", "think"]
    assert (counting.starts, list(map(shape, reports))) == (4, [LOOP])

    model = Streaming(script=lambda prompt: "hello")
    graph = StateGraph(MessagesState).add_node("a", lambda s: {"messages": [model.invoke("hi")]})
    app = riskwake.watch(graph.add_edge(START, "a").compile())
    assert "".join(chunk.text for chunk, _ in app.stream(ASKED, stream_mode="messages")) == "hello"
    assert [step.content for step in reports[1].messages] == ["Go.", "hello"]


def test_branches_subgraphs_and_hidden_channels(reports):
    class State(TypedDict, total=False):
        log: Annotated[list, operator.add]
        key: Annotated[str, UntrackedValue]

    def writes(name):
        return name, lambda state: {"log": [name]}

    inner = StateGraph(State).add_node(*writes("inner")).add_edge(START, "inner").compile()
    graph = StateGraph(State).add_node("first", lambda state: {"key": "hunter2"})
    graph.add_node(*writes("left")).add_node("right", riskwake.watch(inner)).add_node(
        *writes("last")
    )
    graph.add_edge(START, "first").add_edge("first", "left").add_edge("first", "right")
    riskwake.watch(graph.add_edge(["left", "right"], "last").compile()).invoke({"log": []})
    (report,) = reports
    parents = {s.agent: {report.steps[p].agent for p in s.parents} for s in report.steps}
    assert parents == {
        "first": set(),
        "left": {"first"},
        "right/inner": {"first"},
        "last": {"left", "right/inner"},
    }
    assert "[hidden]" in report.messages[0].content


def test_the_tasks_of_an_entrypoint(reports):
    @task
    def double(number):
        return 2 * number

    @entrypoint()
    def twice(number):
        return double(double(number).result()).result()

    assert riskwake.watch(twice).invoke(3) == 12
    assert [(step.agent, step.content) for step in reports[0].messages] == [
        ("double", "6"),
        ("double", "12"),
    ]


def test_an_error_is_one_step_and_reaches_the_caller(reports):
    def broken(prompt):
        raise ValueError("no")

    with pytest.raises(ValueError, match="no"):
        riskwake.watch(agent(lambda script: Scripted(script=broken))).invoke(ASKED)
    assert [step.error for step in reports[0].messages] == [None, "ValueError"]
    assert reports[0].outcome.source == "exception"


def test_a_run_goes_on_after_a_gate_and_after_an_interrupt(reports):
    app = riskwake.watch(agent(checkpointer=InMemorySaver(), interrupt_before=["tools"]))
    app.invoke(ASKED, THREAD)
    app.invoke(None, THREAD)
    assert shape(reports[1]) == LOOP

    graph = StateGraph(MessagesState).add_node("ask", lambda s: {"messages": [interrupt("?")]})
    app = riskwake.watch(graph.add_edge(START, "ask").compile(InMemorySaver()))
    app.invoke(ASKED, THREAD)
    app.invoke(Command(resume="yes"), THREAD)
    assert [report.status for report in reports] == ["paused", "ended"] * 2
    assert len({report.run_id for report in reports}) == 2


def test_what_is_missing_is_said_once_and_recovery_is_refused(caplog):
    for _ in range(2):
        app = riskwake.watch(agent())
    assert caplog.text.count("LangGraph 1.3 has them all") == 1
    assert "only observed" in riskwake_langgraph.adapter.examine(app).obstacle
    with pytest.raises(riskwake.InputError, match=r"`recover` needs LangGraph 1\.3"):
        riskwake.watch(agent(), recover=riskwake.Recovery())
