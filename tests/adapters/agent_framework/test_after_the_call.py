"""Late repair, and recovery in the shadow."""

import asyncio
import json

import pytest
from agent_framework import AgentSession, InMemoryCheckpointStorage
from workflows import REASON, SHAPES, after, agent, asked, call, faulty, reported, said, watch

import riskwake

pytestmark = pytest.mark.anyio


def payer(paid, then=faulty):
    def pay(amount: int) -> str:
        paid.append(amount)
        return "receipt"

    return agent("a", after(lambda prompt: [call("pay", amount=3)], then), tools=pay)


def history(session):
    return [message.text for message in session.state["in_memory"]["messages"] if message.text]


async def test_another_worker_repairs_a_run_on_the_session_that_it_loads(stream, monkeypatch):
    paid = []
    monkeypatch.setattr("riskwake.monitor.live.late_record._in_process.put", lambda *_: None)

    def worker():
        options = {"tools": {"pay": "once"}, "policy": riskwake.testing.roll_back_to(1)}
        return watch(payer(paid), None, late=True, **options)

    app, session = worker(), AgentSession()
    _, report = await reported(lambda: app.run("Go.", session=session, stream=stream))
    loaded = AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))
    result = await riskwake.arepair(worker(), report.run_id, reason=REASON, session=loaded)

    assert (result.text, paid) == ("right", [3])
    assert (history(loaded), history(session)) == (["Go.", "right"], ["Go.", "wrong"])
    with pytest.raises(riskwake.NotRepaired, match="repaired already"):
        await riskwake.arepair(worker(), report.run_id, reason=REASON, session=loaded)


async def test_a_late_repair_is_refused_without_what_it_needs_and_changes_nothing_if_it_fails():
    bare = payer([], lambda prompt: f"wrong {asked(bare)}")
    app, session = watch(bare, lambda *_: asked(bare) == [2], late=True), AgentSession()
    given = {"function_invocation_kwargs": {"token": "secret"}}
    _, report = await reported(lambda: app.run("Go.", session=session, **given))
    for options, why in [
        ({}, "pass function_invocation_kwargs="),
        ({**given, "session": AgentSession()}, "another session"),
        (given, "no re-run passed"),
    ]:
        with pytest.raises(riskwake.NotRepaired, match=why):
            await riskwake.arepair(app, report.run_id, reason=REASON, **options)
    assert history(session) == ["Go.", "wrong [2]"]
    await bare.run("More.", session=session)
    with pytest.raises(riskwake.NotRepaired, match="moved on"):
        await riskwake.arepair(app, report.run_id, reason=REASON, **given)


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_workflow_is_repaired_late_until_it_moves_on(shape):
    paid, storage = [], InMemoryCheckpointStorage()
    agents = [payer(paid, lambda prompt: "a is fine"), agent("b", faulty)]
    bare = SHAPES[shape](agents, checkpoint_storage=storage)
    app = watch(bare, None, late=True)
    _, report = await reported(lambda: app.run("Go.", stream=True))
    result = await riskwake.arepair(app, report.run_id, reason=REASON)

    assert (said(result), paid) == (["a is fine", "right"], [3])
    latest = await storage.get_latest(workflow_name=app.name)
    assert latest.checkpoint_id == app.get_last_checkpoint_id()
    await bare.run("More.")
    with pytest.raises(riskwake.NotRepaired, match="moved on"):
        await riskwake.arepair(app, report.run_id, reason="another")


async def test_a_shadow_recovery_touches_neither_the_session_nor_the_world():
    paid, session, before = [], AgentSession(), asyncio.all_tasks()
    script = after(lambda prompt: [call("a", task="Add.")], faulty)
    bare = agent("boss", script, tools=payer(paid, lambda prompt: "done").as_tool())
    app = watch(bare, shadow=1, tools={"pay": "once"})
    result = await app.run("Go.", session=session)
    await asyncio.wait(asyncio.all_tasks() - before)

    assert (result.text, history(session), paid) == ("wrong", ["Go.", "wrong"], [3])
    assert bare.client.prompts[-1].corrected
