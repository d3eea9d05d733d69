"""Checkpointers, turns and pauses."""

import asyncio
import threading
import time
from contextlib import AsyncExitStack
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
import services
from graphs import (
    REASON,
    THREAD,
    Log,
    Scripted,
    chain,
    corrected,
    decisions,
    faulty,
    from_the_start,
    no_wrong_answer,
    recovering,
    replying,
    run,
    saying,
)
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.errors import GraphDrained
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import RunControl
from langgraph.types import Command, interrupt

import riskwake


@pytest.fixture(scope="module")
def postgres_url():
    with services.postgresql() as url, PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        yield url


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
@pytest.mark.parametrize("database", ["memory", "sqlite", "postgres"])
def test_a_repair_replaces_only_its_own_turn_and_a_failure_leaves_no_trace(
    request, database, durability, is_async
):
    def script(prompt):
        question = prompt[-1].text
        good = question.endswith("easy") or (question.endswith("hard") and corrected(prompt))
        return saying("right", -0.01) if good else saying(f"wrong {uuid4()}", -4)

    reply = replying(Scripted(script=script))

    async def saver(stack):
        if database == "memory":
            return InMemorySaver()
        kinds = {
            "sqlite": (SqliteSaver, AsyncSqliteSaver),
            "postgres": (PostgresSaver, AsyncPostgresSaver),
        }
        opened = kinds[database][is_async].from_conn_string(address)
        return await stack.enter_async_context(opened) if is_async else stack.enter_context(opened)

    async def converse():
        async with AsyncExitStack() as stack:
            graph = chain(reply, state=MessagesState, checkpointer=await saver(stack))
            app = recovering(
                graph, lambda input, output: no_wrong_answer(input, output["messages"][-1].text)
            )
            for question in ("hard", "easy", "hard", "hopeless"):
                call = ({"messages": question}, thread)
                if is_async:
                    result = await app.ainvoke(*call, durability=durability)
                else:
                    result = app.invoke(*call, durability=durability)
            if is_async:
                return result, [state async for state in app.aget_state_history(thread)]
            return result, list(app.get_state_history(thread))

    address = request.getfixturevalue("postgres_url") if database == "postgres" else "saver.db"
    thread = {"configurable": {"thread_id": uuid4().hex}}
    result, history = asyncio.run(converse())

    texts = [message.text for message in result["messages"]]
    assert texts[:-1] == ["hard", "right", "easy", "right", "hard", "right", "hopeless"]
    assert (history[0].values, history[0].next) == (result, ())
    assert "riskwake_attempt" not in history[0].metadata
    assert REASON not in str(history)


@pytest.fixture(params=["transcript", "delta"])
def channel(request):
    if request.param == "delta":
        return DeltaChannel(lambda old, new: old + [m for batch in new for m in batch])
    return pytest.importorskip("langgraph.channels.transcript").TranscriptChannel(list)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_channels_that_store_differences(channel, how, durability):
    class State(TypedDict):
        messages: Annotated[list, channel]
        errors: Annotated[list, channel]

    def reply(state):
        message = faulty().invoke(state["messages"])
        return {"messages": [message], **({"errors": [message]} if message.text == "wrong" else {})}

    app = recovering(chain(reply, state=State, checkpointer=InMemorySaver()))
    for _ in range(2):
        result = how(app, {"messages": [saying("go", 0)]}, THREAD, durability=durability)
    assert [message.text for message in result["messages"]] == ["go", "right"] * 2
    assert app.get_state(THREAD).values == result


def test_a_checkpointer_that_reads_keys_of_its_own(node, how):
    class ByTenant(InMemorySaver):
        def get_tuple(self, config):
            return super().get_tuple(config) if config["configurable"].get("tenant") else None

    def ask(state):
        return {"log": [interrupt("go on?")]}

    thread = {"configurable": {"thread_id": "thread", "tenant": "acme"}}
    app = recovering(chain(ask, node("a", faulty()), checkpointer=ByTenant()))
    for _ in range(2):
        how(app, {"log": []}, thread)
        result = how(app, Command(resume="yes"), thread)
    assert result["log"] == ["yes", "a:right"] * 2


def test_a_run_that_a_server_starts_again_under_its_id_does_not_pay_twice(node, pay, paid):
    def charge(state):
        return {"log": [pay.invoke({"amount": 5})]}

    def charge_if_corrected(state, update):
        return charge(state) if update["log"] == ["b:right"] else update

    nodes = charge, node("b", faulty(), charge_if_corrected)
    graph, call = (
        chain(*nodes, checkpointer=InMemorySaver()),
        {**THREAD, "metadata": {"run_id": "1"}},
    )
    graph.invoke({"log": []}, call, interrupt_after=["charge"])  # as if its worker died there
    _, report = run(recovering(graph, tools={"pay": "once"}), config=call)
    assert (paid, decisions(report)) == ([5], ["blocked"])


def test_a_question_of_a_failed_re_run_is_not_in_the_original_result(node, how):
    asked = threading.Event()

    def ask(state):
        if node.ran["a"] > 1:
            try:
                interrupt("go on?")
            finally:
                asked.set()

    def fail(state):
        if node.ran["a"] > 1:
            asked.wait()
            time.sleep(0.05)
            raise ConnectionError

    graph = StateGraph(Log).add_node(node("a", faulty(False))).add_node(ask).add_node(fail)
    graph.add_edge(START, "a").add_edge("a", "ask").add_edge("a", "fail")
    app = recovering(graph.compile(InMemorySaver()))
    assert how(app, {"log": []}, THREAD) == {"log": ["a:wrong"]}


def test_after_a_failed_recovery_the_user_can_resume_as_if_there_had_been_none(node):
    down = [True]

    def unless_down(state, update):
        if down:
            raise ConnectionError
        return update

    inner = chain(node("x"), node("y", then=unless_down), name="inner")
    app = recovering(chain(node("a"), inner, checkpointer=InMemorySaver()))
    with pytest.raises(ConnectionError):
        app.invoke({"log": []}, THREAD)
    down.clear()
    node.ran.clear()
    assert app.invoke(None, THREAD)["log"][-1] == "y:fine"
    assert node.ran == {"y": 1}


@pytest.mark.faults_expected
def test_a_turn_that_arrives_during_a_recovery_is_not_overwritten(node):
    graph = chain(node("a", faulty()), checkpointer=InMemorySaver())

    def meanwhile(report, plan):
        graph.update_state(THREAD, {"log": ["another turn"]})
        return plan

    result, report = run(recovering(graph, policy=meanwhile), config=THREAD)
    assert (result["log"], report.recovered) == (["a:wrong"], False)
    assert graph.get_state(THREAD).values["log"] == ["a:wrong", "another turn"]


def approve(state):
    return {"log": [f"approved:{interrupt('May I?')}"]}


def test_an_interrupt_is_a_pause_of_one_run_and_no_rollback_passes_the_approval(node, how):
    checked = []
    graph = chain(node("a"), approve, node("b", faulty()), checkpointer=InMemorySaver())
    app = recovering(
        graph, lambda *io: checked.append(io[0]) or no_wrong_answer(*io), policy=from_the_start
    )
    paused, before = run(app, config=THREAD, how=how)
    assert (before.status, before.outcome, checked) == ("paused", None, [])
    assert paused["__interrupt__"][0].value == "May I?"

    result, after = run(app, Command(resume="yes"), THREAD, how)
    assert result == {"log": ["a:fine", "approved:yes", "b:right"]} == app.get_state(THREAD).values
    assert (after.run_id, node.ran, checked[0]) == (before.run_id, {"a": 1, "b": 2}, {"log": []})
    assert [step.parents for step in after.steps] == [(), (0,), (1,), (2,)]
    assert {barrier.name for barrier in after.attempts[0].rollback.barriers} >= {"approve"}


def resume(app, input, config):
    return app.invoke(None, config)


def test_a_node_behind_a_gate_never_runs_twice_on_one_approval(node):
    graph = chain(
        node("a"),
        node("gated", faulty()),
        checkpointer=InMemorySaver(),
        interrupt_before=["gated"],
    )
    app = recovering(graph, policy=from_the_start)
    assert run(app, config=THREAD)[1].status == "paused"
    _, report = run(app, config=THREAD, how=resume)
    assert (decisions(report), node.ran) == (["blocked"], {"a": 1, "gated": 1})


def test_a_resumed_node_that_raises_is_not_run_again(node):
    def fail(state, update):
        raise ConnectionError

    app = recovering(
        chain(node("gated", then=fail), checkpointer=InMemorySaver(), interrupt_before=["gated"])
    )
    run(app, config=THREAD)
    with pytest.raises(ConnectionError):
        app.invoke(None, THREAD)
    assert node.ran == {"gated": 1}


def test_a_re_run_that_reaches_a_gate_stops_there(node):
    graph = (
        StateGraph(Log).add_node(node("a", faulty())).add_node(node("gated")).add_edge(START, "a")
    )
    graph.add_conditional_edges("a", lambda s: "gated" if "right" in s["log"][-1] else "__end__")
    app = recovering(graph.compile(InMemorySaver(), interrupt_before=["gated"]))
    _, report = run(app, config=THREAD)
    assert (report.status, app.get_state(THREAD).next, node.ran["gated"]) == (
        "paused",
        ("gated",),
        0,
    )

    result, report = run(app, config=THREAD, how=resume)
    assert (result["log"], report.recovered) == (["a:right", "gated:fine"], True)


def test_another_process_takes_up_a_paused_run_from_the_store(node):
    graph = chain(node("a"), approve, node("b", faulty()), checkpointer=InMemorySaver())
    _, before = run(recovering(graph), config=THREAD)
    _, after = run(recovering(graph), Command(resume="yes"), THREAD)
    assert (after.run_id, after.recovered, len(after.steps)) == (before.run_id, True, 4)


def test_without_the_earlier_record_there_is_no_rollback(node):
    graph = chain(approve, node("b", faulty()), checkpointer=InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    _, report = run(recovering(graph), Command(resume="yes"), THREAD)
    assert (decisions(report), node.ran) == (["blocked"], {"b": 1})


def test_a_paused_re_run_binds_even_a_process_that_shares_no_store(node):
    paid = []

    @tool
    def pay() -> str:
        """Pays."""
        return str(paid.append(1))

    def settle(state):
        return {"extra": pay.invoke({})}

    graph = StateGraph(Log).add_node(node("a", faulty())).add_node(approve).add_node(settle)
    graph.add_conditional_edges("a", lambda s: "approve" if "right" in s["log"][-1] else "settle")
    graph = graph.add_edge(START, "a").add_edge("approve", "settle").compile(InMemorySaver())
    assert run(recovering(graph, tools={"pay": "once"}), config=THREAD)[1].status == "paused"

    elsewhere = recovering(graph, tools={"pay": "once"}, watching={"store": "elsewhere.db"})
    with pytest.raises(riskwake.RecoveryFailed):
        elsewhere.invoke(Command(resume="yes"), THREAD)
    assert paid == [1]


def test_a_tool_that_asks_for_approval_is_not_taken_for_a_failed_call(node):
    @tool
    def pay() -> str:
        """Pays, if allowed."""
        return interrupt("May I?")

    def settle(state):
        return {"log": [pay.invoke({})]}

    app = recovering(
        chain(settle, node("b", faulty()), checkpointer=InMemorySaver()), tools={"pay": "once"}
    )
    run(app, config=THREAD)
    result, report = run(app, Command(resume="yes"), THREAD)
    assert result["log"] == ["yes", "b:right"]
    assert not any(step.error for step in report.messages)


def test_a_drain_is_a_pause(node):
    control = RunControl()

    def drain(state, update):
        control.request_drain()
        return update

    app = recovering(chain(node("a", then=drain), node("b"), checkpointer=InMemorySaver()))
    with riskwake.capture() as reports, pytest.raises(GraphDrained):
        app.invoke({"log": []}, THREAD, control=control)
    assert (reports[0].status, node.ran) == ("paused", {"a": 1})


def test_the_check_gets_the_runs_input_in_another_process(node):
    graph, inputs = chain(node("a"), approve, node("b"), checkpointer=InMemorySaver()), []

    def check(input, output):
        inputs.append(input)

    riskwake.watch(graph, check=check).invoke({"log": ["question"]}, THREAD)
    riskwake.flush()
    riskwake.watch(graph, check=check).invoke(Command(resume=True), THREAD)
    assert inputs == [{"log": ["question"]}]


def test_a_worker_does_not_resume_a_run_that_another_has_finished(node):
    graph, inputs = chain(node("a"), approve, node("b"), checkpointer=InMemorySaver()), []
    one, two = (riskwake.watch(graph, check=lambda i, o: inputs.append(i) or True) for _ in "12")
    ids = []
    for worker, input in [
        (one, {"log": ["first"]}),
        (two, Command(resume=True)),
        (two, {"log": ["second"]}),
        (one, Command(resume=True)),
    ]:
        ids.append(run(worker, input, THREAD)[1].run_id)
        riskwake.flush()
    assert ids[0] == ids[1] != ids[2] == ids[3]
    assert inputs[1]["log"] == ["second"]


def test_two_workers_and_an_edit_do_not_pay_twice(node, pay, paid):
    def payer(state):
        pay.invoke({"amount": 5})

    def gate2(state):
        interrupt("again?")

    def final(state):
        text = faulty().invoke("x").text
        if text == "right":
            pay.invoke({"amount": 5})
        return {"log": [text]}

    graph = chain(node("a"), approve, payer, gate2, final, checkpointer=InMemorySaver())
    one, two = (recovering(graph, tools={"pay": "once"}) for _ in "12")
    one.invoke({"log": []}, THREAD)
    riskwake.flush()
    two.invoke(Command(resume=True), THREAD)
    riskwake.flush()
    graph.update_state(THREAD, {"extra": "edited"})
    one.invoke(Command(resume=True), THREAD)
    assert paid == [5]


def test_changes_before_a_resumed_result_do_not_void_it(pay, paid):
    def decide(state):
        return Command(
            goto="approve" if faulty().invoke("x").text == "right" else END,
            update={"extra": "wrong"},
        )

    def payer(state):
        pay.invoke({"amount": 5})

    def summary(state):
        return {"log": [faulty(False).invoke("x").text]}

    builder = (
        StateGraph(Log)
        .add_node(decide)
        .add_sequence([approve, payer, summary])
        .add_edge(START, "decide")
    )
    app = recovering(builder.compile(checkpointer=InMemorySaver()), tools={"pay": "once"})
    assert "__interrupt__" in app.invoke({"log": []}, THREAD)
    app.invoke(Command(resume=True), THREAD)


def test_no_rollback_withdraws_a_question_to_a_person():
    def broken(state):
        raise ConnectionError

    graph = StateGraph(Log).add_node(approve).add_node(broken).add_edge(START, "approve")
    app = recovering(graph.add_edge(START, "broken").compile(InMemorySaver()))
    with riskwake.capture() as reports, pytest.raises(ConnectionError):
        app.invoke({"log": []}, {**THREAD, "max_concurrency": 1})
    assert decisions(reports[0]) == ["blocked"]
