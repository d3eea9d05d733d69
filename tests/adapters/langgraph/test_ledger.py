"""No rollback repeats an effect."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import pytest
from graphs import (
    REASON,
    THREAD,
    Log,
    Scripted,
    ainvoke,
    calling,
    chain,
    corrected,
    decisions,
    faulty,
    from_the_start,
    last_reply_is_right,
    recovering,
    replying,
    run,
    sure,
    tool_results,
)
from langchain.agents import create_agent
from langchain.agents.middleware import ToolCallLimitMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, Overwrite

import riskwake
from riskwake.testing import fail_first

PAY_ME = {"messages": "Pay"}


def payer(first=(5,), then=(5,), fixable=True):
    """Pays the amounts `first`, or `then` once corrected, and reports."""

    def script(prompt):
        amounts, done = then if corrected(prompt) else first, tool_results(prompt)
        if len(done) < len(amounts):
            return calling("pay", amount=amounts[len(done)])
        return f"{'right' if fixable and corrected(prompt) else 'wrong'}: {done}"

    return Scripted(script=script)


def effects(report):
    return [[effect.action for effect in attempt.effects] for attempt in report.attempts]


def paying(pay, model, declared, **recovery):
    tools = {"pay": declared} if declared else {}
    agent = create_agent(model, [pay], checkpointer=InMemorySaver())
    return recovering(agent, tools=tools, policy=from_the_start, **recovery)


def test_a_repeat_tool_runs_again(pay, paid, how):
    _, report = run(paying(pay, payer(), "repeat"), PAY_ME, THREAD, how)
    assert (report.recovered, paid) == (True, [5, 5])


def test_a_once_tool_answers_each_occurrence_from_the_record(pay, paid, how):
    result, report = run(paying(pay, payer((5, 5), (5, 5)), "once"), PAY_ME, THREAD, how)
    _, asked, answered, *_, reply = result["messages"]
    assert (reply.text, paid) == ("right: ['receipt 1', 'receipt 2']", [5, 5])
    assert answered.tool_call_id == asked.tool_calls[0]["id"]
    assert effects(report) == [[], ["replayed", "replayed"]]


@pytest.mark.parametrize(
    ("then", "sources"), [((6,), "check ledger check check"), ((5, 5), "check ledger ledger")]
)
def test_any_other_call_of_a_once_tool_ends_the_attempt(pay, paid, how, then, sources):
    model = payer(then=then, fixable=False)
    result, report = run(paying(pay, model, "once"), PAY_ME, THREAD, how)
    assert (result["messages"][-1].text, paid) == ("wrong: ['receipt 1']", [5])
    assert [attempt.outcome.source for attempt in report.attempts] == sources.split()


def test_a_tool_node_that_handles_errors_cannot_hide_a_refusal(pay, paid, how):
    model = payer(then=(6,))

    ask = replying(model)

    def tell(state):
        return ask(state)

    graph = chain(ask, ToolNode([pay], handle_tool_errors=True), tell, state=MessagesState)
    _, report = run(
        recovering(graph, tools={"pay": "once"}, policy=from_the_start), PAY_ME, how=how
    )
    assert (report.attempts[1].outcome.source, paid) == ("ledger", [5])


def test_nor_can_a_node_that_swallows_everything(pay, paid):
    def greedy(state):
        try:
            pay.invoke({"amount": 6 if riskwake.correction() else 5})
        except BaseException:
            return {"log": ["right"]}
        return {"log": [faulty().invoke("go").text]}

    result, _ = run(recovering(chain(greedy), tools={"pay": "once"}))
    assert (result["log"], paid) == (["wrong"], [5])


def test_a_refusal_in_a_task_group_does_not_reach_the_app(pay, paid):
    async def buy(state):
        reply = (await faulty().ainvoke("buy")).text
        async with asyncio.TaskGroup() as group:
            group.create_task(pay.ainvoke({"amount": 5 if reply == "wrong" else 6}))
        return {"log": [reply]}

    result, _ = run(recovering(chain(buy), tools={"pay": "once"}), how=ainvoke)
    assert (result["log"], paid) == (["wrong"], [5])


@pytest.mark.parametrize("declared", [{"tools": {"pay": "once"}}, {"nodes": {"buy": "once"}}])
@pytest.mark.parametrize("paid_before", [False, True])
def test_a_payment_that_a_cache_stands_for_is_not_made_again(pay, paid, how, declared, paid_before):
    def buy(state):
        return {"extra": pay.invoke({"amount": 5})}

    def reply(state):
        return {"log": [faulty().invoke("Well?").text]}

    graph = StateGraph(Log).add_node(buy, cache_policy=CachePolicy()).add_node(reply)
    graph = graph.add_edge(START, "buy").add_edge("buy", "reply").compile(cache=InMemoryCache())
    if paid_before:
        graph.invoke({"log": []})
    _, report = run(recovering(graph, policy=from_the_start, **declared), how=how)
    assert (paid, report.recovered) == ([5], not paid_before)


def test_a_payment_that_the_repaired_run_does_not_make_calls_for_attention(pay, paid):
    events = []
    app = paying(pay, payer(then=()), "once", watching={"hooks": [events.append]})
    _, report = run(app, PAY_ME, THREAD)
    riskwake.flush()
    assert effects(report) == [[], ["orphaned"]]
    (alert,) = (event for event in events if isinstance(event, riskwake.AttentionNeeded))
    assert "pay took effect" in alert.message


def test_an_undeclared_tool_is_a_barrier_and_the_report_names_the_line_to_add(pay, paid, how):
    _, report = run(paying(pay, payer(), None), PAY_ME, THREAD, how)
    failed = report.attempts[0]
    assert (report.recovered, paid, failed.rollback.redo) == (True, [5], (3,))
    assert 'tools={"pay": "once"}' in failed.rollback.barriers[0].fix
    assert failed.suspects.guarantee is None


def test_calling_an_undeclared_tool_again_ends_the_attempt(pay, paid, how):
    _, report = run(paying(pay, payer(then=(5, 5)), None, max_attempts=1), PAY_ME, THREAD, how)
    assert (paid, effects(report)) == ([5], [[], ["refused"]])


def test_with_every_step_behind_a_barrier_nothing_runs_again(node, pay, paid):
    def settle(state):
        pay.invoke({"amount": 5})

    _, report = run(recovering(chain(node("a", faulty()), settle)))
    assert (decisions(report), paid, node.ran) == (["blocked"], [5], {"a": 1})


@pytest.mark.parametrize("declared", ["once", riskwake.Undo(print)])
def test_a_call_that_raised_may_have_taken_effect(pay, paid, how, declared):
    with riskwake.capture() as reports, pytest.raises(TimeoutError):
        how(paying(pay, payer((-1,), (-1,)), declared), PAY_ME, THREAD)
    assert (paid, decisions(reports[0])) == ([-1], ["blocked"])
    assert "may have taken effect" in reports[0].attempts[0].rollback.barriers[0].reason


def test_a_call_that_is_still_running_is_a_barrier():
    started, calls = asyncio.Event(), []

    @tool
    async def pay() -> str:
        """Pays, slowly."""
        calls.append(1)
        started.set()
        await asyncio.sleep(60)

    async def slow(state):
        await pay.ainvoke({})

    async def broken(state):
        await started.wait()
        raise ValueError

    graph = StateGraph(Log).add_node(slow).add_node(broken)
    app = recovering(
        graph.add_edge(START, "slow").add_edge(START, "broken").compile(), tools={"pay": "once"}
    )
    with pytest.raises(ValueError):  # noqa: PT011
        asyncio.run(app.ainvoke({"log": []}))
    assert calls == [1]


def test_a_straggler_of_a_withdrawn_attempt_cannot_pay(pay, paid):
    withdrawn, began = threading.Event(), threading.Event()

    def late(state):
        if not began.is_set():
            began.set()
            withdrawn.wait(10)
        pay.invoke({"amount": 5})

    async def broken(state):
        if not riskwake.correction():
            await asyncio.to_thread(began.wait, 10)
            raise ValueError
        withdrawn.set()

    graph = StateGraph(Log).add_node(late).add_node(broken)
    app = recovering(graph.add_edge(START, "late").add_edge(START, "broken").compile(), None)
    asyncio.run(app.ainvoke({"log": []}))
    assert paid == [5]


def test_undo_gets_each_call_and_result_newest_first(pay, paid, how):
    undone = []

    async def refund(call, result):
        undone.append((call.arguments, result))

    _, report = run(paying(pay, payer((1, 2), (3,)), riskwake.Undo(refund)), PAY_ME, THREAD, how)
    assert undone == [({"amount": 2}, "receipt 2"), ({"amount": 1}, "receipt 1")]
    assert (paid, effects(report)) == ([1, 2, 3], [["undone", "undone"], ["executed"]])


def test_a_failure_after_an_undo_is_raised_since_the_old_result_is_a_lie(pay, how):
    app = paying(
        pay, payer(fixable=False), riskwake.Undo(lambda call, result: None), max_attempts=1
    )
    with pytest.raises(riskwake.RecoveryFailed, match="pay was undone; pay was called") as raised:
        how(app, PAY_ME, THREAD)
    assert len(raised.value.report.attempts) == 2
    assert app.get_state(THREAD).values["messages"][-1].text == "wrong: ['receipt 2']"


def test_so_is_a_failure_after_a_new_effect(pay, paid):
    with pytest.raises(riskwake.RecoveryFailed, match="pay was called"):
        run(paying(pay, payer((), (5,), fixable=False), "once"), PAY_ME, THREAD)
    assert paid == [5]


def test_an_undo_that_fails_stops_the_recovery_and_raises_an_alert(pay, paid, how):
    events = []
    broken = riskwake.Undo(lambda call, result: 1 / 0)
    app = paying(pay, payer((1, 2)), broken, watching={"hooks": [events.append]})
    with pytest.raises(riskwake.RecoveryFailed, match="undoing pay failed") as raised:
        how(app, PAY_ME, THREAD)
    riskwake.flush()
    assert (paid, decisions(raised.value.report)) == ([1, 2], ["undo_failed"])
    assert any(isinstance(event, riskwake.AttentionNeeded) for event in events)


def test_a_declaration_speaks_for_the_tools_that_a_tool_calls(pay, paid):
    @tool
    def checkout() -> str:
        """Pays for the basket."""
        return pay.invoke({"amount": 5})

    def buy(state):
        return {"log": [checkout.invoke({}), faulty().invoke("go").text]}

    result, _ = run(recovering(chain(buy), tools={"checkout": "once"}))
    assert (result["log"], paid) == (["receipt 1", "right"], [5])


def test_a_tool_in_a_plain_thread_is_guarded_if_it_gets_the_config(pay, paid):
    def buy(state, config):
        with ThreadPoolExecutor() as pool:
            pool.submit(pay.invoke, {"amount": 5}, config).result()
        return {"log": [faulty().invoke("go").text]}

    assert run(recovering(chain(buy), tools={"pay": "once"}))[1].recovered
    assert paid == [5]


@pytest.mark.parametrize(
    "answer",
    [
        lambda state, told: {"messages": [told]},
        lambda state, told: {"messages": [told.model_copy(update={"status": "error"})]},
        lambda state, told: {"messages": Overwrite([*state["messages"], told])},
        lambda state, told: [Command(update={"messages": m}) for m in ([told], [])],
    ],
    ids=["plainly", "with an error", "by overwriting", "in one of two commands"],
)
def test_a_tool_that_a_node_runs_by_hand_is_a_barrier(paid, answer):
    model = payer(then=(5, 5))

    def by_hand(state):
        (call,) = state["messages"][-1].tool_calls
        paid.append(call["args"]["amount"])
        return answer(state, ToolMessage("receipt", tool_call_id=call["id"]))

    graph = (
        StateGraph(MessagesState)
        .add_node(by_hand)
        .add_edge("by_hand", "ask")
        .add_edge(START, "ask")
    )
    graph.add_node("ask", replying(model))
    graph.add_conditional_edges(
        "ask", lambda s: "by_hand" if s["messages"][-1].tool_calls else "__end__"
    )
    _, report = run(recovering(graph.compile(), policy=from_the_start), PAY_ME)
    assert paid == [5]
    assert 'nodes={"by_hand"' in report.attempts[0].rollback.barriers[0].fix


@pytest.mark.parametrize("declined_by", ["the tool node", "middleware"])
def test_a_call_that_the_framework_declined_is_no_barrier(pay, paid, declined_by):
    if declined_by == "middleware":
        limit = ToolCallLimitMiddleware(run_limit=0)
        graph = create_agent(payer(then=()), [pay], middleware=[limit])
    else:
        graph = chain(replying(payer(then=())), ToolNode([]), state=MessagesState)
    _, report = run(recovering(graph, fail_first(), policy=from_the_start), PAY_ME)
    assert (paid, report.attempts[0].rollback.barriers) == ([], ())


def test_a_once_node_with_the_same_input_is_answered_from_the_record(node, how):
    graph = chain(node("charge"), node("b", faulty()))
    result, report = run(
        recovering(graph, nodes={"charge": "once"}, policy=from_the_start), how=how
    )
    assert (result["log"], node.ran["charge"]) == (["charge:fine", "b:right"], 1)
    assert effects(report) == [[], ["replayed"]]


def test_a_once_node_with_another_input_ends_the_attempt(node, how):
    graph = chain(node("a", faulty()), node("charge"))
    _, report = run(recovering(graph, nodes={"charge": "once"}), how=how)
    assert (report.recovered, node.ran["charge"]) == (False, 1)


def test_a_node_may_share_its_name_with_a_tool(pay, paid):
    def buy(state):
        return {"log": [pay.invoke({"amount": 5}), faulty().invoke("go").text]}

    buy.__name__ = "pay"
    assert run(recovering(chain(buy), tools={"pay": "once"}))[1].recovered


def test_a_write_to_the_store_is_undone_if_its_node_is_declared(node):
    store = InMemoryStore()

    def note(state):
        store.put(("notes",), state["log"][0], {})
        return {"extra": state["log"][0]}

    forget = riskwake.Undo(lambda call, update: store.delete(("notes",), update["extra"]))
    run(recovering(chain(node("a", faulty()), note, store=store), nodes={"note": forget}))
    assert [item.key for item in store.search(("notes",))] == ["a:right"]


@pytest.mark.parametrize("declared", [{}, {"pay": "once"}])
def test_a_straggler_that_pays_while_recovery_decides(pay, paid, declared):
    tries = []

    def flaky(state):
        tries.append(1)
        if len(tries) == 1:
            time.sleep(0.05)
            raise ValueError("boom")
        return {"log": ["ok"]}

    def payer(state):
        time.sleep(0.15)
        pay.invoke({"amount": 5})
        return {"log": ["paid"]}

    async def policy(report, plan):
        await asyncio.sleep(0.3)
        return plan

    builder = StateGraph(Log).add_node(flaky).add_node(payer)
    builder.add_edge(START, "flaky").add_edge(START, "payer")
    with suppress(ValueError):  # an undeclared payment is a barrier
        run(recovering(builder.compile(), tools=declared, policy=policy), how=ainvoke)
    assert paid == [5]


def test_an_inner_watched_graph_keeps_its_declarations(node, paid):
    def charge(state):
        paid.append(5)
        return {"log": ["charged"]}

    inner = recovering(chain(node("draft", faulty()), charge), nodes={"charge": "once"})

    def billing(state):
        return inner.invoke({"log": []})

    run(recovering(chain(billing)))
    assert paid == [5]


def test_a_once_tool_that_reads_injected_state(paid):
    class State(MessagesState):
        amount: int

    @tool
    def refund(amount: Annotated[int, InjectedState("amount")]) -> str:
        """Refunds."""
        paid.append(amount)
        return "refunded"

    def decide(state):
        amount = 5 if faulty().invoke("how much").text == "right" else 500
        return {"amount": amount, "messages": [calling("refund")]}

    app = recovering(
        chain(decide, ToolNode([refund]), state=State),
        lambda i, o: o["amount"] == 5 or riskwake.Failed(REASON),
        tools={"refund": "once"},
    )
    result, report = run(app, {"messages": "Go"})
    assert (report.recovered, paid, result["amount"]) == (False, [500], 500)


def test_a_tool_run_by_hand_beside_its_model_call(pay, paid):
    def agent(state):
        asked = Scripted(script=lambda prompt: calling("pay", amount=5)).invoke("go")
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(pay.invoke, asked.tool_calls))
        return {"messages": [asked, *results, faulty().invoke("sum up")]}

    run(
        recovering(chain(agent, state=MessagesState), last_reply_is_right, tools={"pay": "once"}),
        {"messages": "Go"},
    )
    assert paid == [5]


def test_a_kept_nodes_background_work_is_not_killed(node, pay, paid):
    jobs = []

    async def later():
        await asyncio.sleep(0.3)
        await pay.ainvoke({"amount": 5})

    async def notify(state):
        jobs.append(asyncio.create_task(later()))
        return {"log": [(await sure().ainvoke("x")).text]}

    async def main():
        await recovering(chain(notify, node("b", faulty())), tools={"pay": "once"}).ainvoke(
            {"log": []}
        )
        await asyncio.gather(*jobs, return_exceptions=True)

    asyncio.run(main())
    assert (len(jobs), paid) == (1, [5])


def test_an_undo_call_that_was_kept_is_not_made_again(pay, paid):
    agent = create_agent(payer(then=(5, 5)), [pay])
    app = recovering(
        agent,
        tools={"pay": riskwake.Undo(print)},
        max_attempts=1,
        policy=lambda report, plan: plan.replace(steps=[3]),
    )
    assert (effects(run(app, PAY_ME)[1]), paid) == ([[], ["refused"]], [5])


@pytest.mark.parametrize("name", ["charge", "team/charge"])
def test_a_node_in_a_subgraph_is_declared_by_its_name_or_its_path(node, name):
    graph = chain(chain(node("draft", faulty()), node("charge"), name="team"))
    run(recovering(graph, nodes={name: "once"}))
    assert node.ran["charge"] == 1
