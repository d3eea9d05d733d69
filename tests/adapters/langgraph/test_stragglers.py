"""Work that an attempt leaves running."""

import asyncio
import contextvars
import time
from contextlib import suppress

import pytest
from graphs import Log, ainvoke, chain, from_the_start, recovering, run
from langgraph.graph import START, StateGraph

from riskwake.adapter import AttemptEnded
from riskwake.testing import fail_first


def paying_late(node, pay, later, *, at_first=True, then=lambda: None):
    """The first execution pays in time. The re-run leaves its payment to the test."""

    def start_payment(state, update):
        if node.ran["payer"] > 1:
            later.append(contextvars.copy_context())
            then()
        elif at_first:
            pay.invoke({"amount": 5})
        return update

    return chain(node("payer", then=start_payment))


def cancel():
    raise asyncio.CancelledError


@pytest.mark.parametrize("ending", ["fails", "is not judged", "passes", "is cancelled"])
def test_it_cannot_repeat_a_payment(node, pay, paid, ending):
    later, verdicts = [], [False, {"fails": False, "passes": True}.get(ending)]
    graph = paying_late(node, pay, later, then=cancel if ending == "is cancelled" else lambda: None)
    app = recovering(
        graph,
        lambda input, output: verdicts.pop(0),
        tools={"pay": "once"},
        policy=from_the_start,
        max_attempts=1,
    )
    with suppress(asyncio.CancelledError):
        app.invoke({"log": []})
    with suppress(AttemptEnded):
        later[0].run(pay.invoke, {"amount": 5})
    assert paid == [5]


def test_after_a_repair_it_may_make_a_payment_that_is_still_due(node, pay, paid):
    later = []
    graph = paying_late(node, pay, later, at_first=False)
    app = recovering(graph, fail_first(), tools={"pay": "once"})
    app.invoke({"log": []})
    later[0].run(pay.invoke, {"amount": 5})
    assert paid == [5]


def test_a_branch_that_ends_too_late_to_be_recorded_is_not_kept(node):
    def fail_once(state, update):
        if node.ran["failing"] == 1:
            raise ValueError
        return update

    def slow(state):
        time.sleep(0.05)
        return node("slow")(state)

    async def patient(report, plan):
        await asyncio.sleep(0.2)
        return plan

    inner = StateGraph(Log).add_node("one", slow).add_node("two", slow)
    inner = inner.add_edge(START, "one").add_edge(START, "two").compile()
    graph = StateGraph(Log).add_sequence([("team", inner), node("next")])
    graph.add_node(node("failing", then=fail_once))
    graph.add_edge(START, "team").add_edge(START, "failing")
    _, report = run(recovering(graph.compile(), policy=patient), how=ainvoke)
    assert sorted(step.agent for step in report.steps) == [
        "failing",
        "next",
        "team/one",
        "team/two",
    ]
