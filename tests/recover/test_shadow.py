"""Shadow recovery says what would be repaired, and touches nothing."""

import asyncio
import contextvars
import time
from contextlib import suppress

import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from graphs import (
    REASON,
    THREAD,
    Log,
    Scripted,
    calling,
    chain,
    corrected,
    from_the_start,
    last_reply_is_right,
    recovering,
    saying,
    tool_results,
)
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.adapter import AttemptEnded
from riskwake.store.location import store_url
from riskwake.store.store import Store


def tried():
    store, deadline = Store(store_url(None)), time.monotonic() + 60
    try:
        while not (found := [run for run in store.runs() if run.shadow]):
            assert time.monotonic() < deadline
            riskwake.flush()
            time.sleep(0.02)
        return store.load(found[0].id)
    finally:
        store.close()


@pytest.mark.parametrize("undoable", [False, True])
@pytest.mark.parametrize(
    ("amount", "mends", "result"),
    [(73, True, "repaired"), (73, False, "not_repaired"), (37, False, "needs_effect")],
)
def test_a_trial_leaves_the_caller_the_state_and_the_world_alone(undoable, amount, mends, result):
    world, events = [], []

    @tool
    def pay(amount: int) -> str:
        """Pays."""
        world.append(amount)
        return "paid"

    def script(prompt):
        if not tool_results(prompt):
            return calling("pay", amount=amount if corrected(prompt) else 73)
        return saying("right" if mends and corrected(prompt) else "wrong", -1)

    how = riskwake.Undo(lambda call, result: world.append("undo")) if undoable else "once"
    graph = create_agent(Scripted(script=script), [pay], checkpointer=InMemorySaver())
    options = {"shadow": 1, "tools": {"pay": how}, "policy": from_the_start}
    app = recovering(graph, last_reply_is_right, {"hooks": [events.append]}, **options)

    output = app.invoke({"messages": "Pay."}, THREAD)
    history = list(app.get_state_history(THREAD))
    stored = tried()

    assert (stored.run.shadow.result, world) == (result, [73])
    assert stored.run.shadow.tokens >= 10
    assert output["messages"][-1].text == "wrong"
    assert list(app.get_state_history(THREAD)) == history
    assert (len(stored.run.attempts), len(stored.steps)) == (1, 4)
    assert not any(isinstance(e, riskwake.RolledBack | riskwake.AttentionNeeded) for e in events)


def test_a_trial_does_not_write_to_the_graphs_store():
    def remember(state, store):
        store.put(("user",), "note", {"corrected": bool(riskwake.correction())})
        return {"log": ["wrong"]}

    recovering(chain(remember, store=(store := InMemoryStore())), shadow=1).invoke({})
    assert tried().run.shadow.result == "needs_effect"
    assert store.get(("user",), "note").value == {"corrected": False}


def test_a_trial_does_not_write_to_the_graphs_cache():
    def answer(state):
        return {"log": ["right" if riskwake.correction() else "wrong"]}

    builder = StateGraph(Log).add_node(answer, cache_policy=CachePolicy()).add_edge(START, "answer")
    recovering(graph := builder.compile(cache=InMemoryCache()), shadow=1).invoke({})
    assert tried().run.shadow.result == "repaired"
    assert graph.invoke({}) == {"log": ["wrong"]}


def test_work_that_a_trial_left_running_can_call_no_tool():
    paid, left_running = [], []
    pay = tool(lambda: paid.append(73), description="Pays.")

    def answer(state):
        left_running.append(contextvars.copy_context())
        return {"log": ["right" if riskwake.correction() else "wrong"]}

    recovering(chain(answer), shadow=1, tools={"*": "once"}).invoke({})
    assert tried().run.shadow.result == "repaired"
    for context in left_running:
        with suppress(AttemptEnded):
            context.run(pay.invoke, {})
    assert (len(left_running), paid) == (2, [73])


def test_a_team_is_tried_on_a_copy_until_an_attempt_passes():
    replies = iter(["wrong", "wrong", "right"])
    first = AssistantAgent("a", teams.Scripted(lambda prompt: "fine"))
    second = AssistantAgent("b", teams.Scripted(lambda prompt: next(replies)))
    team = RoundRobinGroupChat([first, second], max_turns=2)

    def check(task, result):
        return [m.content for m in result.messages[1:]] == ["fine", "right"] or riskwake.Failed(
            REASON
        )

    async def main():
        recovery = riskwake.Recovery(shadow=1, max_attempts=3, policy=from_the_start)
        await riskwake.watch(team, check=check, recover=recovery).run(task="Go.")
        state = await team.save_state()
        shadow = (await asyncio.to_thread(tried)).run.shadow
        assert (shadow.result, shadow.attempts) == ("repaired", 2)
        assert await team.save_state() == state

    asyncio.run(main())
