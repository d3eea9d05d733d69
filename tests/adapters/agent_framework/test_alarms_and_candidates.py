"""Acting on a run before it ends."""

import pytest
from agent_framework import Content
from alarms import alarming
from workflows import SHAPES, after, agent, asked, call, finish, nothing_wrong, reported, said

import riskwake

pytestmark = pytest.mark.anyio

ALL_SHAPES = {"alone": lambda agents: agents[0], **SHAPES}


@pytest.mark.parametrize("shape", ["alone", "concurrent", "handoff"])
async def test_the_alarm_stops_a_run_before_it_pays(shape, stream):
    paid = []

    def pay() -> str:
        paid.append(3)
        return "paid"

    def risky(prompt):
        tokens = {"logprobs": [{"token": "wrong", "logprob": -4}]}
        return [Content.from_text("wrong", additional_properties=tokens), call("pay")]

    agents = [agent("a", after(risky, lambda p: "done"), tools=pay), agent("b")]
    app = riskwake.watch(ALL_SHAPES[shape](agents), profile=alarming(), on_alarm="stop")
    with pytest.raises(riskwake.RunStopped):
        await finish(app.run("Go.", stream=stream))
    assert paid == []


@pytest.mark.parametrize("shape", ["sequential", "group_chat", "handoff"])
async def test_the_alarm_rolls_back_before_the_next_agent_speaks(shape, stream):
    replies = iter([("wrong", -4), "right"])
    agents = [agent("a"), agent("b", lambda prompt: next(replies)), agent("c")]
    app = riskwake.watch(
        SHAPES[shape](agents),
        check=nothing_wrong,
        recover=riskwake.Recovery(),
        profile=alarming(),
        on_alarm="rollback",
    )
    result, report = await reported(lambda: app.run("Go.", stream=stream))
    assert (said(result), asked(*agents)) == (["a is fine", "right", "c is fine"], [1, 2, 1])
    assert report.attempts[0].outcome.source == "alarm"


async def test_the_least_risky_candidate_is_the_only_one_that_the_next_agent_hears():
    replies = iter([("poor", -3), ("best", -0.1), ("fair", -1)])
    agents = [agent("a", lambda prompt: next(replies)), agent("b")]
    app = riskwake.watch(SHAPES["sequential"](agents), candidates=riskwake.Candidates(count=3))
    assert said(await app.run("Go.")) == ["best", "b is fine"]
    assert (asked(*agents), agents[1].client.prompts[0].text) == ([3, 1], "Go.\nbest")
