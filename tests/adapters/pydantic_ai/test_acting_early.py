"""Alarms, candidates and cancellation: acting on a run before it ends."""

import asyncio
from contextlib import suppress

import pytest
from alarms import alarming
from pydantic_agents import REASON, Scripted, answer, call, is_right, results, saying, text_of
from pydantic_ai import Agent, CancellationToken
from pydantic_ai.exceptions import RunCancelled

import riskwake

pytestmark = pytest.mark.anyio


async def test_the_alarm_stops_a_run_before_it_pays():
    paid = []

    async def pay() -> str:
        paid.append(3)
        return "paid"

    def script(messages):
        reply = saying("wrong", -4)
        reply.parts = [*reply.parts, call("pay")]
        return "done" if results(messages) else reply

    app = riskwake.watch(Agent(Scripted(script), tools=[pay]), profile=alarming(), on_alarm="stop")
    with pytest.raises(riskwake.RunStopped):
        await app.run("Go.")
    assert paid == []


async def test_only_the_least_risky_candidate_enters_the_messages():
    replies = iter([saying("poor", -3), saying("best", -0.1), saying("fair", -1)])
    model = Scripted(lambda messages: next(replies))
    result = await riskwake.watch(Agent(model), candidates=riskwake.Candidates(count=3)).run("Go.")
    assert (text_of(result.all_messages()), len(model.prompts)) == ("Go.\nbest", 3)


@pytest.mark.parametrize("has_token", [False, True])
async def test_cancelling_a_stream_stops_its_rerun(has_token):
    finished = []

    async def script(messages):
        if REASON in text_of(messages):
            events.cancel()
            await asyncio.sleep(0.5)
            finished.append(True)
        return answer(messages)

    app = riskwake.watch(Agent(Scripted(script)), check=is_right, recover=riskwake.Recovery())
    token = CancellationToken() if has_token else None
    with suppress(RunCancelled):
        async with app.run_stream_events("Go.", cancellation_token=token) as events:
            async for _ in events:
                pass
    assert not finished
    assert not (token and token.cancelled)


async def test_a_streamed_run_is_repaired_later_with_no_further_arguments():
    app = riskwake.watch(Agent(Scripted()), recover=riskwake.Recovery(late=True))
    async with app.run_stream_events("Go.") as events:
        *_, last = [event async for event in events]
    assert (await riskwake.arepair(app, last.result.run_id, reason=REASON)).output == "right"
