"""A payment that can be reached both directly and inside other tools is still made once."""

import asyncio
from contextlib import suppress

import graphs
import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool, StaticWorkbench
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.testing import roll_back_to

SHOPS = ("checkout", "express")
"""Each calls `pay` inside."""


def in_langgraph(pay, plan, watch):
    inner = StructuredTool.from_function(pay, description="Pays.")

    def shop(amount: int):
        return inner.invoke({"amount": amount})

    def script(prompt):
        left = plan()[len(graphs.tool_results(prompt)) :]
        return graphs.calling(left[0], amount=5) if left else "done"

    shops = [StructuredTool.from_function(shop, name=name, description="Buys.") for name in SHOPS]
    watch(create_agent(graphs.Scripted(script=script), [inner, *shops])).invoke({"messages": "Go."})


def in_autogen(pay, plan, watch, *, bench=False):
    async def paying(amount: int):
        return pay(amount)

    inner = FunctionTool(paying, "Pays.", name="pay")

    async def shop(amount: int):
        if bench:
            return (await StaticWorkbench([inner]).call_tool("pay", {"amount": amount})).to_text()
        return await inner.run_json({"amount": amount}, CancellationToken())

    def script(prompt):
        left = plan()[sum(teams.has_result([message]) for message in prompt) :]
        return teams.saying([teams.call(left[0], amount=5)]) if left else "done"

    tools = [inner, *(FunctionTool(shop, "Buys.", name=name) for name in SHOPS)]
    agent = AssistantAgent("a", teams.Scripted(script), tools=tools, max_tool_iterations=5)
    asyncio.run(watch(agent).run(task="Go."))


def in_autogen_by_workbench(pay, plan, watch):
    in_autogen(pay, plan, watch, bench=True)


def in_own_code(pay, plan, watch):
    done = []

    def work(run, task):
        def shop(amount):
            return run.tool("pay", pay, amount)

        if not run.steps:
            run.user(task)
        while True:
            run.checkpoint()
            run.step("a", "next")
            if not (left := plan()[len(done) :]):
                return
            done.append(run.tool(left[0], shop if left[0] in SHOPS else pay, 5))

    def restore(saved):
        done[:] = saved

    watch(riskwake.Agents()).run(work, "Go.", save=done.copy, restore=restore)


def in_own_async_code(pay, plan, watch):
    done = []

    async def work(run, task):
        async def shop(amount):
            return await asyncio.to_thread(run.tool, "pay", pay, amount)

        async def paying(amount):
            return pay(amount)

        if not run.steps:
            run.user(task)
        while True:
            run.checkpoint()
            run.step("a", "next")
            if not (left := plan()[len(done) :]):
                return
            done.append(await run.tool(left[0], shop if left[0] in SHOPS else paying, 5))

    def restore(saved):
        done[:] = saved

    asyncio.run(watch(riskwake.Agents()).arun(work, "Go.", save=done.copy, restore=restore))


@pytest.fixture(
    params=[in_langgraph, in_autogen, in_autogen_by_workbench, in_own_code, in_own_async_code]
)
def shopping(request):
    def go(plans, **declared):
        """Each attempt calls the tools of its plan, and only the last passes its check.

        Gives how many payments stand, and whether the run was repaired.
        """
        plans, paid = [plan.split() for plan in plans.split(",")], []

        def pay(amount: int):
            paid.append(amount)
            return "receipt"

        undo = riskwake.Undo(lambda call, result: paid.pop())
        recovery = riskwake.Recovery(
            tools={name: undo if how == "undo" else how for name, how in declared.items()},
            policy=roll_back_to(1),
            max_attempts=len(plans) - 1,
        )

        def watch(app):
            return riskwake.watch(
                app, check=lambda *_: plans.pop(0) and not plans, recover=recovery
            )

        with riskwake.capture() as reports, suppress(riskwake.RecoveryFailed):
            request.param(pay, lambda: plans[0], watch)
        return len(paid), reports[0].recovered

    return go


@pytest.mark.parametrize(
    ("plans", "declared"),
    [
        ("checkout, pay", {"checkout": "once", "pay": "once"}),
        ("checkout, pay", {"checkout": "once", "pay": "undo"}),
        ("checkout, pay", {"checkout": "once"}),
        ("pay, checkout", {"checkout": "once", "pay": "once"}),
        ("pay, pay checkout", {"checkout": "once"}),
        ("checkout, express", {"checkout": "once", "express": "once", "pay": "once"}),
        ("checkout, express", {"checkout": "once", "express": "undo", "pay": "undo"}),
        ("checkout, pay, checkout", {"checkout": "undo", "pay": "once"}),
    ],
)
def test_a_payment_that_stands_is_not_made_again_by_another_path(shopping, plans, declared):
    assert shopping(plans, **declared) == (1, False)


@pytest.mark.parametrize(
    ("plans", "declared", "payments"),
    [
        ("checkout, checkout", {"checkout": "once", "pay": "once"}, 1),
        ("checkout, checkout", {"checkout": "undo", "pay": "once"}, 1),
        ("checkout, checkout", {"checkout": "undo", "pay": "undo"}, 1),
        ("checkout, express", {"checkout": "undo", "express": "undo", "pay": "once"}, 1),
        ("checkout, pay", {"checkout": "undo", "pay": "once"}, 1),
        ("pay checkout, pay checkout", {"checkout": "undo", "pay": "once"}, 2),
        ("checkout, checkout express", {"checkout": "once", "express": "once"}, 2),
    ],
)
def test_a_declaration_speaks_for_the_calls_inside(shopping, plans, declared, payments):
    assert shopping(plans, **declared) == (payments, True)
