"""A re-run gets an earlier receipt only for the very same values, and never a spent iterator."""

import asyncio
import copy
import dataclasses
import datetime
import functools
import io
import queue
import threading
from typing import Any, TypedDict

import graphs
import numpy as np
import pydantic
import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.replay.value_key import ValueKey
from riskwake.testing import fail_first, roll_back_to


class Open(pydantic.BaseModel, extra="allow"):
    _note: int = 0


@dataclasses.dataclass
class Quiet:
    amount: int = dataclasses.field(repr=False)


class Opaque:
    def __init__(self, amount):
        self._amount = amount

    def __repr__(self):
        return "Opaque"


class Client:
    def __init__(self):
        self._lock, self._requests, self.account = threading.Lock(), 0, 0

    def to(self, account):
        self._requests, self.account = self._requests + 1, account
        return self


def noted(amount):
    order = Open()
    order._note = amount
    return order


def in_the_middle(amount):
    values = np.zeros(5000)
    values[2500] = amount
    return values


CLIENT = Client()
VALUES = {
    "secret": lambda n: pydantic.SecretStr(str(n)),
    "extra field": lambda n: Open(amount=n),
    "private field": noted,
    "hidden field": Quiet,
    "array": in_the_middle,
    "object": Opaque,
    "key": lambda n: {1 if n == 1 else "1": "a"},
    "deep": lambda n: functools.reduce(lambda inner, _: [inner], range(40), n),
    "partial": lambda n: functools.partial(print, n),
    "closure": lambda n: lambda: n,
    "client": CLIENT.to,
}


def in_own_code(pay, value):
    def work(run, task):
        run.step("a", "paying")
        run.tool("pay", pay, value())

    return lambda watch: watch(riskwake.Agents()).run(work, "Go.", save=dict, restore=id)


def in_langgraph(pay, value):
    paying = tool("pay", description="Pays.")(pay)

    def a(state):
        return {"log": ["paying"]}

    def b(state):
        return {"log": [paying.invoke({"what": value()})]}

    return lambda watch: watch(graphs.chain(a, b)).invoke({"log": []})


def rehearse(start, **tools):
    recovery = riskwake.Recovery(tools=tools, policy=roll_back_to(0), max_attempts=1)
    with riskwake.capture() as reports:
        start(lambda app: riskwake.watch(app, check=fail_first(), recover=recovery))
    return reports[0]


def second_call(way, value):
    paid = []

    def pay(what: Any):
        paid.append(what)
        return "receipt"

    report = rehearse(way(pay, value), pay="once")
    assert len(paid) == 1
    return report.attempts[1].effects[0].action


@pytest.mark.parametrize("way", [in_own_code, in_langgraph])
@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize(("then", "action"), [(1, "replayed"), (2, "refused")])
def test_a_call_is_replayed_exactly_if_its_values_are_the_same(way, kind, then, action):
    amounts = [1, then]
    assert second_call(way, lambda: VALUES[kind](amounts.pop(0))) == action


@pytest.mark.parametrize("value", [lambda: (n for n in [1]), Client])
def test_what_cannot_be_compared_matches_nothing(value):
    assert second_call(in_own_code, value) == "refused"


@pytest.mark.parametrize(("then", "action"), [(1, "replayed"), (2, "refused")])
def test_what_a_function_without_arguments_captured_is_compared(then, action):
    amounts, order = [1, then], {}

    def work(run, task):
        order["amount"] = amounts.pop(0)
        run.step("a", "paying")
        run.tool("pay", lambda: order["amount"])

    report = rehearse(
        lambda watch: watch(riskwake.Agents()).run(work, "Go.", save=dict, restore=id), pay="once"
    )
    assert report.attempts[1].effects[0].action == action


def test_a_task_that_gets_another_secret_runs_again():
    secrets = ["wrong", "right"]

    @task
    def reveal(secret):
        return secret.get_secret_value()

    @entrypoint()
    def app(_):
        revealed = reveal(pydantic.SecretStr(secrets.pop(0))).result()
        graphs.Scripted(script=lambda prompt: "ok").invoke("Go.")
        return revealed

    recovery = riskwake.Recovery(policy=roll_back_to(1))
    assert riskwake.watch(app, check=fail_first(), recover=recovery).invoke(1) == "right"


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(DATA, DATA)
def test_a_key_equals_that_of_a_copy_and_no_unequal_value_s(one, other):
    assert ValueKey(one) == ValueKey(copy.deepcopy(one))
    assert one == other or ValueKey(one) != ValueKey(other)
    assert ValueKey({"a": one, "b": datetime.UTC}) == ValueKey({"b": datetime.UTC, "a": one})


def filled():
    prices = queue.Queue()
    prices.put(10)
    return prices


@dataclasses.dataclass
class Bill:
    prices: Any


SOURCES = {
    "generator": (lambda: (n for n in (4, 6)), sum),
    "inside an object": (lambda: Bill(n for n in (4, 6)), lambda bill: sum(bill.prices)),
    "file": (lambda: io.BufferedReader(io.BytesIO(b"0123456789")), lambda file: len(file.read())),
    "queue": (filled, lambda prices: prices.get() if prices.qsize() else 0),
    "list's iterator": (lambda: iter([4, 6]), sum),
}


class Billing(TypedDict):
    prices: Any
    total: int


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("where", ["input", "write", "receipt", "task"])
def test_no_re_run_reads_a_spent_iterator(source, where):
    make, add_up = SOURCES[source]
    fetch = tool("fetch", description="Fetches.")(lambda: make())

    def load(state):
        return {"prices": make()} if where == "write" else {"total": 0}

    def add(state):
        return {"total": add_up(fetch.invoke({}) if where == "receipt" else state["prices"])}

    def work(run, task):
        run.step("a", "adding")
        return {"total": add_up(task)}

    recovery = riskwake.Recovery(tools={"fetch": "once"}, policy=roll_back_to(int(where != "task")))
    app = riskwake.Agents() if where == "task" else graphs.chain(load, add, state=Billing)
    app = riskwake.watch(app, check=fail_first(), recover=recovery)
    if where == "task":
        result = app.run(work, make(), save=dict, restore=id)
    else:
        result = app.invoke({"prices": make() if where == "input" else None})
    assert result["total"] == 10


def rejected_in_langgraph(pay, watch):
    def script(prompt):
        if graphs.tool_results(prompt):
            return "done"
        return graphs.calling("pay", amount=3 if riskwake.correction() else "three")

    watch(create_agent(graphs.Scripted(script=script), [pay])).invoke({"messages": "Pay."})


def rejected_in_autogen(pay, watch):
    def script(prompt):
        return teams.saying([teams.call("pay", amount=3 if riskwake.correction() else "three")])

    asyncio.run(watch(AssistantAgent("a", teams.Scripted(script), tools=[pay])).run(task="Pay."))


def rejected_in_own_code(pay, watch):
    def work(run, task):
        run.step("user", task)
        run.checkpoint()
        run.step("a", "paying")
        run.tool("pay", pay, **{"amount" if run.correction("a") else "sum": 3})

    watch(riskwake.Agents()).run(work, "Pay.", save=dict, restore=id)


@pytest.mark.parametrize("way", [rejected_in_langgraph, rejected_in_autogen, rejected_in_own_code])
@pytest.mark.parametrize("tools", [{}, {"pay": "once"}])
def test_a_call_that_never_reached_its_tool_is_no_effect(way, tools):
    paid = []

    def pay(amount: int):
        """Pays."""
        paid.append(amount)

    recovery = riskwake.Recovery(tools=tools, policy=roll_back_to(1))
    way(pay, lambda app: riskwake.watch(app, check=lambda *_: bool(paid), recover=recovery))
    assert paid == [3]
