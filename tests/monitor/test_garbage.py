"""A call's records are freed as it ends. In cycles, they would make the app's collector work."""

import asyncio
import gc

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.replay import ReplayChatCompletionClient
from graphs import Scripted
from langgraph.graph import MessagesState, StateGraph
from one_store import one_store  # noqa: F401
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from strictness import no_faults  # noqa: F401

import riskwake


def langgraph():
    model = Scripted(script=lambda prompt: "done")
    graph = StateGraph(MessagesState)
    graph.add_node("a", lambda state: {"messages": [model.invoke(state["messages"])]})
    app = riskwake.watch(graph.set_entry_point("a").compile())
    return lambda: app.ainvoke({"messages": ["go"]})


def autogen():
    client = ReplayChatCompletionClient(["one", "two"] * 2)
    app = riskwake.watch(RoundRobinGroupChat([AssistantAgent("a", client)], max_turns=2))

    async def call():
        await app.run(task="go")
        client.create_calls.clear()  # through each call's token, it holds the call's context

    return call


def pydantic_ai():
    app = riskwake.watch(Agent(TestModel(), name="a"))
    return lambda: app.run("go")


@pytest.mark.parametrize("build", [langgraph, autogen, pydantic_ai])
def test_a_call_leaves_no_step_for_the_collector(build):
    async def steps_alive_after(call):
        await call()
        assert await asyncio.to_thread(riskwake.flush)
        return sum(type(value) is riskwake.Step for value in gc.get_objects())

    async def twice(call):  # a framework may hold on to its last call
        return await steps_alive_after(call), await steps_alive_after(call)

    gc.disable()
    try:
        first, second = asyncio.run(twice(build()))
        assert second <= first
    finally:
        gc.enable()
