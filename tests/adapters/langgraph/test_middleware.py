"""A `create_agent` with LangChain's middleware is repaired, and pays once."""

import pytest
from graphs import (
    THREAD,
    Scripted,
    calling,
    corrected,
    from_the_start,
    last_reply_is_right,
    recovering,
    run,
    sure,
    tool_results,
)
from langchain.agents import create_agent, middleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import riskwake


def payer(prompt):
    if not tool_results(prompt):
        return calling("pay", amount=5)
    return "right" if corrected(prompt) else "wrong"


def failing_every_other_time():
    def script(prompt):
        if len(model.prompts) % 2:
            raise ConnectionError
        return payer(prompt)

    return (model := Scripted(script=script))


@pytest.mark.parametrize(
    "added",
    [
        middleware.SummarizationMiddleware(sure(), trigger=("messages", 3), keep=("messages", 2)),
        middleware.ModelRetryMiddleware(initial_delay=0, jitter=False),
        middleware.ModelFallbackMiddleware(Scripted(script=payer)),
        middleware.ModelCallLimitMiddleware(run_limit=2),
        middleware.ToolCallLimitMiddleware(run_limit=1),
        middleware.ToolRetryMiddleware(initial_delay=0),
        middleware.PIIMiddleware("email", apply_to_tool_results=True),
    ],
    ids=lambda added: type(added).__name__,
)
def test_a_rollback_to_the_start(added, pay, paid):
    retries = middleware.ModelRetryMiddleware | middleware.ModelFallbackMiddleware
    model = failing_every_other_time() if isinstance(added, retries) else Scripted(script=payer)
    agent = create_agent(model, [pay], middleware=[added], checkpointer=InMemorySaver())
    app = recovering(agent, last_reply_is_right, tools={"pay": "once"}, policy=from_the_start)
    result, report = run(app, {"messages": "Pay ann@example.com"}, THREAD)
    assert (paid, report.recovered) == ([5], True)
    assert app.get_state(THREAD).values["messages"] == result["messages"]


@pytest.mark.parametrize(
    ("decision", "payments"),
    [
        ({"type": "approve"}, [5]),
        ({"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 4}}}, [4]),
        ({"type": "reject"}, []),
    ],
    ids=["approved", "edited", "rejected"],
)
def test_what_a_person_decided_stands_and_the_rest_is_repaired(decision, payments, pay, paid):
    asking = middleware.HumanInTheLoopMiddleware({"pay": True})
    agent = create_agent(
        Scripted(script=payer), [pay], middleware=[asking], checkpointer=InMemorySaver()
    )
    app = recovering(agent, last_reply_is_right, tools={"pay": "once"}, policy=from_the_start)
    app.invoke({"messages": "Pay."}, THREAD)
    result, report = run(app, Command(resume={"decisions": [decision]}), THREAD)
    assert (paid, report.attempts[0].rollback.reason, report.recovered) == (payments, None, True)
    assert app.get_state(THREAD).values["messages"] == result["messages"]


@pytest.mark.parametrize("by", ["update_state", "a node", "a node, in place"])
def test_a_call_that_a_person_edited_in_its_message_is_not_made_again(by, pay, paid):
    def edited(messages, amount):
        asking = messages[-1] if "in place" in by else messages[-1].model_copy()
        asking.tool_calls = [call | {"args": {"amount": amount}} for call in asking.tool_calls]
        return {"messages": [asking]}

    @middleware.after_model
    def ask(state, runtime):
        calls = state["messages"][-1].tool_calls
        return edited(state["messages"], interrupt("How much?")) if calls else None

    gate = {"middleware": [ask]} if "node" in by else {"interrupt_before": ["tools"]}
    agent = create_agent(Scripted(script=payer), [pay], checkpointer=InMemorySaver(), **gate)
    app = recovering(agent, last_reply_is_right, tools={"pay": "once"}, policy=from_the_start)
    waiting = app.invoke({"messages": "Pay."}, THREAD)
    if by == "update_state":
        app.update_state(THREAD, edited(waiting["messages"], 4))
    with riskwake.capture() as reports:
        result = app.invoke(Command(resume=4) if "node" in by else None, THREAD)
    [report] = reports
    # A node that changes its input cannot be kept, and only a person may let this one run again.
    assert (paid, report.recovered) == ([4], "in place" not in by)
    assert result["messages"][1].tool_calls[0]["args"] == {"amount": 4}


def test_bookkeeping_is_no_step_but_what_middleware_says_is(pay):
    def steps(*added):
        agent = create_agent(Scripted(script=payer), [pay], middleware=added)
        _, report = run(riskwake.watch(agent), {"messages": "Pay ann@example.com"})
        return [step.agent for step in report.steps]

    counting = middleware.ModelCallLimitMiddleware(run_limit=5)
    assert steps(counting, middleware.PIIMiddleware("email")) == steps()
    assert steps(middleware.ModelCallLimitMiddleware(run_limit=1))[-1].endswith(".before_model")
