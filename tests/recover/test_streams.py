"""An ordinary loop over a stream ends up showing what the bare app, right at once, would show."""

import asyncio

import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from graphs import THREAD, Streaming, chain, recovering
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import MessagesState
from langgraph.graph.message import add_messages
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake

ASK = {"messages": "What is my total?"}


def speaker(name, *replies):
    left = list(replies)
    model = Streaming(script=lambda prompt: left.pop(0) if left[1:] else left[0])

    def node(state):
        get_stream_writer()(f"{name} begins")
        return {"messages": [model.invoke(state["messages"])]}

    node.__name__ = name
    return node


def shop(*totals, nested=False):
    greet, total = speaker("greet", "Hi. "), speaker("total", *totals)
    if nested:
        inner = chain(speaker("look", "Looking. "), total, state=MessagesState, name="inner")
        return chain(greet, inner, state=MessagesState, checkpointer=InMemorySaver())
    return chain(greet, total, state=MessagesState, checkpointer=InMemorySaver())


def watched(graph, **recovery):
    def last_step(report, plan):
        return plan.replace(steps=[len(report.steps) - 1])

    def check(input, output):
        return output["messages"][-1].text == "73"

    return recovering(graph, check, policy=last_step, **recovery)


CASES = pytest.mark.parametrize(
    ("totals", "stands"), [(["73"], "73"), (["173", "37", "73"], "73"), (["173", "37"], "173")]
)
NESTED = pytest.mark.parametrize("nested", [False, True])


def in_brief(chunk):
    *_, mode, data = chunk
    if mode == "messages":
        return mode, data[0].text, data[1]["langgraph_node"]
    if mode == "updates":
        return mode, [*data]
    return mode, data if mode == "custom" else [message.text for message in data["messages"]]


@CASES
@NESTED
@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_held_stream_is_that_of_the_attempt_that_stands(totals, stands, nested, subgraphs):
    def streamed(app):
        modes = ["messages", "updates", "custom", "values"]
        chunks = [*map(in_brief, app.stream(ASK, THREAD, stream_mode=modes, subgraphs=subgraphs))]
        # A subgraph's kept steps can overtake its states, which wait in LangGraph's queue.
        return sorted(chunks, key=lambda chunk: nested and subgraphs and chunk[0] == "values")

    held = watched(shop(*totals, nested=nested), stream="hold")
    assert streamed(held) == streamed(shop(stands, nested=nested))


def events_of(app):
    async def collect():
        return [event async for event in app.astream_events(ASK, THREAD)]

    return asyncio.run(collect())


@CASES
@NESTED
def test_so_are_held_events(totals, stands, nested):
    events = events_of(watched(shop(*totals, nested=nested), stream="hold"))
    tokens = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert "".join(tokens) == f"Hi. {'Looking. ' * nested}{stands}"
    assert events[-1]["data"]["output"]["messages"][-1].text == stands


def test_a_held_stream_still_ends_in_the_apps_error():
    def crash(state):
        raise ValueError("no total")

    app = watched(chain(speaker("greet", "Hi."), crash, state=MessagesState), stream="hold")
    shown = []
    with pytest.raises(ValueError, match="no total"):  # noqa: PT012
        for message, _ in app.stream(ASK, stream_mode="messages"):
            shown.append(message.text)
    assert "".join(shown) == "Hi."


@CASES
@NESTED
def test_a_live_stream_of_tokens_names_the_messages_to_drop(totals, stands, nested):
    shown = {}
    app = watched(shop(*totals, nested=nested))
    for _, (message, _) in app.stream(ASK, THREAD, stream_mode="messages", subgraphs=True):
        if isinstance(message, RemoveMessage):
            shown.pop(message.id, None)
        else:
            shown[message.id] = shown.get(message.id, "") + message.text
    assert sorted(shown.values()) == sorted(["Hi. ", *["Looking. "] * nested, stands])


@CASES
@NESTED
def test_live_updates_add_up_to_the_state(totals, stands, nested):
    app = watched(shop(*totals, nested=nested))
    app.invoke(ASK, THREAD)  # an earlier turn, which a subgraph hands back with its own messages
    app = watched(shop(*totals, nested=nested).copy({"checkpointer": app.checkpointer}))
    ask = {"role": "user", "content": "Again?", "id": "ask"}
    shown = add_messages(app.get_state(THREAD).values["messages"], [ask])
    for chunk in app.stream({"messages": [ask]}, THREAD, stream_mode="updates"):
        (update,) = chunk.values()
        shown = add_messages(shown, update["messages"])
    assert shown == app.get_state(THREAD).values["messages"]


@CASES
@NESTED
def test_live_events_name_the_messages_to_drop(totals, stands, nested):
    shown = {}
    for event in events_of(watched(shop(*totals, nested=nested))):
        if event["event"] == "on_chat_model_stream":
            chunk = event["data"]["chunk"]
            shown[chunk.id] = shown.get(chunk.id, "") + chunk.text
        elif event["name"] == "riskwake":
            for message_id in event["data"].get("message_ids", ()):
                shown.pop(message_id, None)
    assert "".join(shown.values()) == f"Hi. {'Looking. ' * nested}{stands}"


@pytest.mark.parametrize("mode", ["checkpoints", "debug"])
def test_the_last_checkpoint_sent_is_the_one_that_stands(mode):
    """Agent Server lists a thread by it."""
    *_, last = watched(shop("173", "37")).stream(ASK, THREAD, stream_mode=mode)
    assert last.get("payload", last)["values"]["messages"][-1].text == "173"


@CASES
def test_a_team_holds_its_tokens_and_messages_too(totals, stands):
    def agent(name, *replies):
        left = list(replies)
        client = teams.Scripted(lambda prompt: left.pop(0) if left[1:] else left[0])
        return AssistantAgent(name, client, model_client_stream=True)

    def team(*totals):
        return RoundRobinGroupChat([agent("greet", "Hi."), agent("total", *totals)], max_turns=2)

    async def streamed(app):
        *items, _ = [item async for item in app.run_stream(task="What is my total?")]
        return [(item.type, item.source, item.content) for item in items]

    held = riskwake.watch(
        team(*totals),
        check=lambda task, result: result.messages[-1].content == "73",
        recover=riskwake.Recovery(stream="hold", policy=lambda _, plan: plan.replace(steps=[2])),
    )
    assert asyncio.run(streamed(held)) == asyncio.run(streamed(team(stands)))
