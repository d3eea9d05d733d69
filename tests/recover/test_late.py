"""`riskwake.repair`: after the call has returned, from any process, under the same ledger."""

import asyncio
import contextvars
import os
import pickle
import re
import sqlite3
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from graphs import (
    REASON,
    THREAD,
    Nodes,
    Scripted,
    calling,
    chain,
    corrected,
    faulty,
    from_the_start,
    no_wrong_answer,
    tool_results,
)
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt
from pydantic import SecretStr
from services import any_store, postgresql_server  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake import NotRepaired
from riskwake.store.location import store_url
from riskwake.store.store import Store

ASK = {"messages": "Pay my bill."}


def shop(saver, paid, *, amounts=(73, 73), how="once", during=lambda: None, **watching):
    @tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return f"paid {amount}"

    def script(prompt):
        if corrected(prompt):
            during()
        if not tool_results(prompt):
            return calling("pay", amount=amounts[corrected(prompt)])
        return "right" + "!" * ("still" in str(prompt)) if corrected(prompt) else "wrong"

    graph = create_agent(Scripted(script=script), [pay], checkpointer=saver)
    recovery = riskwake.Recovery(late=True, tools={"pay": how}, policy=from_the_start)
    return riskwake.watch(graph, recover=recovery, **watching)


def run(app, input=ASK, config=THREAD, name="run", **options):
    with riskwake.identify(run_id=name):
        return app.invoke(input, config, **options)


def stored(name="run"):
    riskwake.flush()
    store = Store(store_url(None))
    try:
        return store.load(name).run
    finally:
        store.close()


def said(result):
    return [message.text for message in result["messages"]]


def test_a_thumbs_down_is_repaired_without_paying_again():
    saver, paid = InMemorySaver(), []
    run(
        app := shop(saver, paid), {"messages": "Earlier."}, {"configurable": {"thread_id": "other"}}
    )
    paid.clear()
    run(app)
    riskwake.feedback("run", success=False, reason=REASON)
    riskwake.flush()

    result = riskwake.repair(shop(saver, paid), "run")

    assert said(result) == ["Pay my bill.", "", "paid 73", "right"]
    assert app.get_state(THREAD).values == result
    assert paid == [73]
    first, second = (record := stored()).attempts
    assert (first.outcome.source, first.outcome.reason, second.late) == ("feedback", REASON, True)
    assert [effect.action for effect in second.effects] == ["replayed"]
    assert (record.standing, record.outcome) == (1, None), "nothing has checked the new answer"
    riskwake.feedback("run", success=False)
    assert not stored().outcome.success


def test_an_async_app_is_repaired_by_its_threads_name_and_a_wrong_call_undone():
    paid = []
    undo = riskwake.Undo(lambda call, result: paid.append(f"undo {result}"))

    async def main():
        app = shop(InMemorySaver(), paid, amounts=(173, 73), how=undo)
        await app.ainvoke(ASK, THREAD)
        return await riskwake.arepair(app, "thread", reason=REASON)

    assert said(asyncio.run(main()))[-2:] == ["paid 73", "right"]
    assert paid == [173, "undo paid 173", 73]


def test_another_amount_is_refused_and_the_repair_starts_after_the_payment():
    run(app := shop(InMemorySaver(), paid := [], amounts=(173, 73)))
    assert said(riskwake.repair(app, "run", reason=REASON))[-2:] == ["paid 173", "right"]
    assert paid == [173]


def test_a_double_thumbs_down_is_repaired_once():
    paid, repairing, refused = [], threading.Event(), threading.Event()
    undo = riskwake.Undo(lambda call, result: paid.append("undo"))

    def during():
        repairing.set()
        assert refused.wait(30)

    run(app := shop(InMemorySaver(), paid, how=undo, during=during))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(riskwake.repair, app, "run", reason=REASON)
        assert repairing.wait(30)
        with pytest.raises(NotRepaired, match="another repair holds it"):
            riskwake.repair(app, "run", reason=REASON)
        refused.set()
        first.result()
    with pytest.raises(NotRepaired, match="repaired already"):
        riskwake.repair(app, "run", reason=REASON)
    assert paid == [73, "undo", 73]

    riskwake.repair(app, "run", reason=f"{REASON} still")
    assert paid == [73, "undo", 73, "undo", 73]


WORKERS = """
import multiprocessing, sqlite3
import riskwake, test_late as t

def write(name, *words):
    with open(name, "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")

class Bank:
    def append(self, amount):
        write("payments", amount)

def repair(app, name):
    try:
        return t.said(riskwake.repair(app, name, reason=t.REASON))[-1]
    except riskwake.NotRepaired:
        return "refused"

def work(me, other):
    saver = t.SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False, timeout=60))
    app = t.shop(saver, Bank(), how=riskwake.Undo(lambda call, result: write("payments", "undo")))
    t.run(app, config={"configurable": {"thread_id": me}}, name=me)
    riskwake.flush(60)
    both_ran.wait(60)
    write("results", repair(app, other), repair(app, "disputed"))

forks = multiprocessing.get_context("fork")
both_ran = forks.Barrier(2)
for names in "ab", "ba":
    forks.Process(target=work, args=names).start()
"""


def test_two_workers_repair_each_others_runs_and_only_one_repairs_a_third(any_store, monkeypatch):  # noqa: F811
    monkeypatch.setenv("RISKWAKE_STORE", any_store)
    with sqlite3.connect("threads.db", check_same_thread=False) as connection:
        run(shop(SqliteSaver(connection), [], how=riskwake.Undo(print)), name="disputed")
    riskwake.flush()
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(__file__).parent), *sys.path]))
    subprocess.run([sys.executable, "-c", WORKERS], check=True)
    assert sorted(Path("results").read_text().splitlines()) == ["right refused", "right right"]
    payments = Path("payments").read_text().split()
    assert (payments.count("73"), payments.count("undo")) == (5, 3)


def late(graph, check=None, redact=None, content=True, **recovery):
    recover = riskwake.Recovery(late=True, policy=from_the_start, **recovery)
    return riskwake.watch(graph, check=check, recover=recover, redact=redact, content=content)


def simple(**compiling):
    return chain(Nodes()("a", faulty()), checkpointer=InMemorySaver(), **compiling)


@pytest.mark.parametrize("watched", [True, False])
def test_a_thread_that_has_moved_on_is_left_alone(watched):
    run(app := late(graph := simple()), {})
    after = (app if watched else graph).invoke({}, THREAD)
    riskwake.flush()
    with pytest.raises(NotRepaired, match="moved on"):
        riskwake.repair(app, "run", reason=REASON)
    assert app.get_state(THREAD).values == after


def without_cards(text):
    return re.sub(r"\d{16}", "[card]", text)


@pytest.mark.parametrize(
    ("extra", "options", "why"),
    [
        ({"card": "4111111111111111"}, {"redact": without_cards}, "redacted"),
        ({"card": 4111111111111111}, {"redact": without_cards}, "redacted"),
        (f"/{uuid4()}?card=4111111111111111", {"redact": without_cards}, "redacted"),
        (None, {"content": False}, "redacted"),
        (SecretStr("4111111111111111"), {}, "hides"),
        (len, {}, "no data"),
        (b"x" * 5_000_000, {}, "larger than 4 MB"),
    ],
    ids=["text", "number", "address", "content", "secret", "function", "large"],
)
def test_what_must_not_or_cannot_be_stored_is_refused(extra, options, why):
    run(app := late(chain(Nodes()("a", faulty())), **options), {"extra": extra})
    with pytest.raises(NotRepaired, match=why):
        riskwake.repair(app, "run", reason=REASON)
    with sqlite3.connect(".riskwake/runs.db") as store:
        assert store.execute("SELECT body FROM late_records").fetchall() == [(None,)]


def test_a_run_with_nothing_to_redact_is_repaired():
    run(app := shop(InMemorySaver(), [], redact=without_cards))
    reason = f"{REASON} for 4111111111111111"
    assert said(riskwake.repair(app, "run", reason=reason))[-1] == "right"
    with pytest.raises(NotRepaired, match="repaired already"):
        riskwake.repair(app, "run", reason=reason)


def test_a_record_can_run_no_code_and_expires(monkeypatch):
    class Command:
        def __reduce__(self):
            return os.mkfifo, ("made",)

    run(app := late(simple()), {})
    riskwake.flush()
    with sqlite3.connect(".riskwake/runs.db") as store:
        store.execute("UPDATE late_records SET body = ?", [zlib.compress(pickle.dumps(Command()))])
    with pytest.raises(NotRepaired, match="no data"):
        riskwake.repair(app, "run")
    assert not Path("made").exists()

    tomorrow = time.time_ns() + 25 * 3600 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: tomorrow)
    with pytest.raises(NotRepaired, match="24 hours"):
        riskwake.repair(app, "run")


def test_credentials_are_not_kept_and_must_be_given_again():
    @dataclass
    class Local:
        pass

    def a(state, config, runtime):
        seen.append((config["configurable"]["user"], config["configurable"]["api_key"]))
        assert isinstance(runtime.context, Local)
        return {"log": [riskwake.correction() and "right"]}

    seen, config = [], {"configurable": {"user": "ada", "api_key": "old"}}
    run(app := late(chain(a)), {}, config, context=Local())
    again = {"configurable": {"api_key": "new"}}
    with pytest.raises(NotRepaired, match="api_key was not kept"):
        riskwake.repair(app, "run", context=Local())
    with pytest.raises(NotRepaired, match=r"pass context=\.\.\."):
        riskwake.repair(app, "run", config=again)
    assert riskwake.repair(app, "run", config=again, context=Local()) == {"log": ["right"]}
    assert seen == [("ada", "old"), ("ada", "new")]


def test_what_a_person_approved_stands():
    def gate(state):
        return {"log": [interrupt("Go on?")]}

    node = Nodes()
    app = late(chain(node("a"), gate, node("b", faulty()), checkpointer=InMemorySaver()))
    run(app, {})
    app.invoke(Command(resume="yes"), THREAD)
    assert riskwake.repair(app, "run", reason=REASON) == {"log": ["a:fine", "yes", "b:right"]}
    assert node.ran == {"a": 1, "b": 2}


def test_a_run_that_recovery_could_not_mend_is_mended_by_a_better_reason():
    def check(input, output):
        return bool(no_wrong_answer(input, output))

    run(app := late(simple(), check), {})
    with pytest.raises(NotRepaired, match="no re-run passed"):
        riskwake.repair(app, "run", reason="no help")
    assert app.get_state(THREAD).values == {"log": ["a:wrong"]}

    with riskwake.capture() as reports:
        assert riskwake.repair(app, "run", reason=REASON) == {"log": ["a:right"]}
    assert reports[0].recovered
    assert stored().outcome.success


def test_the_same_answer_again_is_no_repair():
    run(app := late(simple()), {})
    with pytest.raises(NotRepaired, match="no re-run passed"):
        riskwake.repair(app, "run", reason="no help")


def test_the_config_is_kept_as_it_was_when_the_call_was_made():
    def refund(state, config):
        return {"log": [config["configurable"]["user"], Nodes()("a", faulty())(state)["log"][0]]}

    app, config = late(chain(refund)), {"configurable": {"user": "alice"}}
    with riskwake.identify(run_id="run"):
        RunnableLambda(lambda input: app.invoke(input)).invoke({}, config)
    run(app, {}, config, name="direct")
    config["configurable"]["user"] = "bob"
    for name in "run", "direct":
        assert riskwake.repair(app, name, reason=REASON) == {"log": ["alice", "a:right"]}


def test_a_turn_that_comes_while_it_plans_is_noticed_before_any_undo():
    def policy(report, plan):
        graph.invoke({}, THREAD)
        return plan

    undone, graph = [], simple()
    undo = riskwake.Undo(lambda call, result: undone.append(call))
    recovery = riskwake.Recovery(late=True, nodes={"a": undo}, policy=policy)
    run(app := riskwake.watch(graph, recover=recovery), {})
    with pytest.raises(NotRepaired, match="moved on"):
        riskwake.repair(app, "run", reason=REASON)
    assert not undone


def test_a_repair_that_pauses_without_a_payment_says_so_and_is_not_called_passed():
    def pay(state):
        if riskwake.correction():
            interrupt("Pay?")
        return {"log": [tool(lambda: "paid", description="Pays.").invoke({})]}

    events, graph = [], chain(pay, checkpointer=InMemorySaver())
    recovery = riskwake.Recovery(
        late=True,
        tools={"*": "once"},
        policy=lambda r, p: from_the_start(r, p).replace(agents=["pay"]),
    )
    run(app := riskwake.watch(graph, recover=recovery, hooks=[events.append]), {})
    assert "__interrupt__" in riskwake.repair(app, "run", reason=REASON)
    riskwake.flush()
    assert any(isinstance(event, riskwake.AttentionNeeded) for event in events)
    app.invoke(Command(resume="yes"), THREAD)
    assert stored().outcome is None


def test_a_cancelled_repair_that_changed_nothing_can_be_made_again():
    async def a(state):
        if riskwake.correction() and not began.is_set():
            began.set()
            await asyncio.sleep(60)
        return {"log": ["right" if riskwake.correction() else "wrong"]}

    async def main():
        app = late(chain(a, checkpointer=InMemorySaver()))
        await app.ainvoke({}, THREAD)
        repair = asyncio.create_task(riskwake.arepair(app, "thread", reason=REASON))
        await began.wait()
        repair.cancel()
        await asyncio.wait([repair])
        return await riskwake.arepair(app, "thread", reason=REASON)

    began = asyncio.Event()
    assert asyncio.run(main()) == {"log": ["right"]}


def test_a_repair_that_is_cancelled_after_a_pause_is_abandoned():
    async def a(state):
        if riskwake.correction():
            interrupt("Go on?")
            resumed[0].cancel()
            await asyncio.sleep(60)
        return {"log": ["wrong"]}

    async def main():
        app = late(chain(a, checkpointer=InMemorySaver()))
        with riskwake.identify(run_id="run"):
            await app.ainvoke({}, THREAD)
        await riskwake.arepair(app, "run", reason=REASON)
        resumed.append(asyncio.create_task(app.ainvoke(Command(resume="yes"), THREAD)))
        await asyncio.wait(resumed)

    resumed = []
    asyncio.run(main())
    assert stored().status == "abandoned"


def test_a_barrier_is_named():
    run(app := late(chain(Nodes()("a", faulty())), nodes={"a": "once"}, dry_run=True), {})
    with pytest.raises(NotRepaired, match="dry_run"):
        riskwake.repair(app, "run")

    def pay(state):
        return {"log": [tool(lambda: "paid", description="Pays.").invoke({})]}

    run(app := late(chain(pay)), {}, None, name="paying")
    with pytest.raises(NotRepaired, match="is not declared"):
        riskwake.repair(app, "paying")


def test_an_app_that_keeps_nothing_is_told_so():
    with pytest.raises(riskwake.InputError, match="late=True"):
        riskwake.repair(riskwake.watch(simple()), "run")
    with pytest.raises(NotRepaired, match="no such run"):
        riskwake.repair(late(simple()), "run")


def test_a_team_is_repaired_in_its_own_process_until_it_moves_on():
    def agent(name):
        return AssistantAgent(
            name, teams.Scripted(lambda p: "right" if REASON in str(p) else "wrong")
        )

    async def main():
        team = RoundRobinGroupChat([agent("a"), agent("b")], max_turns=2)
        app = late(team)
        with riskwake.identify(run_id="first"):
            await app.run(task="Go.")
        result = await riskwake.arepair(app, "first", reason=REASON)
        assert [message.content for message in result.messages] == ["Go.", "right", "right"]
        assert "wrong" not in str(await team.save_state())
        await team.run(task="More.")
        with pytest.raises(NotRepaired, match="moved on"):
            await riskwake.arepair(app, "first", reason="another")

    asyncio.run(main())


@pytest.mark.parametrize("in_a_team", [False, True])
def test_a_turn_that_comes_during_an_autogen_repair_is_refused_or_stops_it(in_a_team):
    def pay(amount: int) -> str:
        """Pays."""
        world.append(amount)
        return "paid"

    def script(prompt):
        if "More." in str(prompt):
            return "hello"
        return teams.saying([teams.call("pay", amount=73 if REASON in str(prompt) else 173)])

    async def policy(report, plan):
        with pytest.raises(ValueError, match="already running") if in_a_team else nullcontext():
            await asyncio.create_task(app.run(task="More."), context=contextvars.Context())
        return from_the_start(report, plan)

    async def main():
        with riskwake.identify(run_id="run"):
            await app.run(task="Go.")
        with nullcontext() if in_a_team else pytest.raises(NotRepaired, match="another call"):
            await riskwake.arepair(app, "run", reason=REASON)
        assert ("More." in str(await agent.save_state())) != in_a_team

    world, agent = [], AssistantAgent("a", teams.Scripted(script), tools=[pay])
    undo = riskwake.Undo(lambda call, result: world.append("undone"))
    app = riskwake.watch(
        RoundRobinGroupChat([agent], max_turns=1) if in_a_team else agent,
        recover=riskwake.Recovery(late=True, tools={"pay": undo}, policy=policy),
    )
    asyncio.run(main())
    assert world == ([173, "undone", 73] if in_a_team else [173])


def test_late_feedback_is_located_by_the_apps_scorer():
    class Second:
        name = "second"

        def score(self, trace, indices):
            return [float(index == 1) for index in indices]

    node = Nodes()
    run(riskwake.watch(chain(node("a", faulty()), node("b"), node("c")), scorer=Second()), {}, None)
    riskwake.feedback("run", success=False, reason=REASON)
    record = stored()
    assert (record.attempts[0].suspects.top, record.outcome.reason) == (1, REASON)
