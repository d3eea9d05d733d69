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


def test_bookkeeping_is_no_step_but_what_middleware_says_is(pay):
    def steps(*added):
        agent = create_agent(Scripted(script=payer), [pay], middleware=added)
        _, report = run(riskwake.watch(agent), {"messages": "Pay ann@example.com"})
        return [step.agent for step in report.steps]

    counting = middleware.ModelCallLimitMiddleware(run_limit=5)
    assert steps(counting, middleware.PIIMiddleware("email")) == steps()
    assert steps(middleware.ModelCallLimitMiddleware(run_limit=1))[-1].endswith(".before_model")
