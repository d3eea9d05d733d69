"""Agents, sessions and workflows that several calls use, and agents that a tool hides."""

import asyncio
import contextvars
import copy

import pytest
from agent_framework import (
    Agent,
    ContextProvider,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowException,
    executor,
    tool,
)
from workflows import Scripted, after, agent, call, faulty, reported, said, watch

import riskwake
from riskwake.testing import fail_first, roll_back_to
from riskwake_agent_framework import adapter

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("inside", ["method", "made"])
async def test_an_agent_that_a_tool_hides_does_not_pay_twice(inside):
    paid, script = [], after(lambda p: [call("pay")], faulty)

    def pay() -> str:
        paid.append(3)
        return "paid"

    class Desk:
        def __init__(self):
            self.clerk = Agent(Scripted(script), tools=pay)

        @tool
        async def consult(self) -> str:
            return (await self.clerk.run("Add.")).text

    async def consult() -> str:
        return (await Agent(Scripted(script), tools=pay).run("Add.")).text

    asks = after(lambda p: [call("consult")], lambda p: p.results[0][:5])
    boss = agent("boss", asks, tools=Desk().consult if inside == "method" else consult)
    policy = roll_back_to(2 if inside == "method" else 1)
    app = watch(boss, tools={"pay": "once", "consult": "repeat"}, policy=policy)
    result, report = await reported(lambda: app.run("Go."))
    assert paid == [3]
    if inside == "made":
        assert report.attempts[0].rollback.barriers[0].name == "unwatched_agent:consult"
        assert "unwatched_agent:consult" in str(await asyncio.to_thread(adapter.examine, app))
    else:
        assert result.text == "right"


async def test_a_rollback_does_not_erase_a_slow_call_on_the_same_session():
    released = asyncio.Event()

    async def script(prompt):
        if prompt[-1].text == "slow":
            await released.wait()
        elif "third" in prompt.text:
            released.set()
            await slow
            return faulty(prompt)
        return "fine"

    app = watch(agent("a", script))
    session = app.create_session()
    slow = asyncio.ensure_future(app.run("slow", session=session))
    while not app.client.prompts:
        await asyncio.sleep(0)
    await app.run("quick", session=session)
    await app.run("third", session=session)
    assert "slow" in [message.text for message in session.state["in_memory"]["messages"]]


def paying_workflow(paid, meanwhile):
    @executor
    async def pay(text: str, context: WorkflowContext[str]) -> None:
        paid.append(text)
        await context.send_message(text)

    @executor
    async def tell(text: str, context: WorkflowContext[str, str]) -> None:
        await meanwhile()
        await context.yield_output(text)

    return WorkflowBuilder(start_executor=pay, output_from=[tell]).add_chain([pay, tell]).build()


@pytest.mark.parametrize("first", ["bare", "watched"])
async def test_a_busy_workflow_refuses_a_call_and_is_not_rolled_back_under_its_run(first):
    paid, entered, released = [], asyncio.Event(), asyncio.Event()

    async def meanwhile():
        entered.set()
        await released.wait()

    bare = paying_workflow(paid, meanwhile)
    running = asyncio.ensure_future((bare if first == "bare" else watch(bare)).run("one"))
    await entered.wait()
    with riskwake.capture() as reports, pytest.raises(WorkflowException, match="already running"):
        await watch(bare).run("two")
    released.set()
    assert (said(await running), paid) == (["one"], ["one"])
    assert all(len(report.attempts) == 1 for report in reports)


async def test_a_workflow_that_is_watched_twice_is_busy_during_the_check_of_either():
    async def check(input, output):
        with pytest.raises(WorkflowException, match="already running"):
            await asyncio.create_task(watch(bare).run("two"), context=outside)
        return True

    paid, outside = [], contextvars.copy_context()
    bare = paying_workflow(paid, lambda: asyncio.sleep(0))
    await watch(bare, check).run("one")
    assert paid == ["one"]


async def test_a_copy_made_during_a_call_and_a_patched_provider_are_as_they_would_be():
    class Notes(ContextProvider):
        async def after_run(self, **_):
            pass

    async def patched(**_):
        pass

    def script(prompt):
        copies.append(copy.deepcopy(bare.context_providers[1:]))
        return "fine"

    copies, notes = [], Notes("notes")
    notes.after_run = patched
    bare = agent("a", script, context_providers=[notes])
    await watch(bare).run("Go.")
    _, report = await reported(lambda: watch(agent("b", context_providers=copies[0])).run("Go."))
    assert (notes.after_run is patched, len(report.steps)) == (True, 2)


async def test_a_repaired_call_without_a_session_can_be_repaired_again():
    replies = iter(["one", "two", "three"])
    app = watch(agent("a", lambda prompt: next(replies)), fail_first(), late=True)
    result, report = await reported(lambda: app.run("Go."))
    again = await riskwake.arepair(app, report.run_id, reason="It is not two.")
    assert (result.text, again.text) == ("two", "three")
