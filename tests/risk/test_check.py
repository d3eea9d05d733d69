import pytest
from graphs import Scripted, calling, run, tool_results
from langchain.agents import create_agent
from langchain_core.tools import tool

import riskwake


@tool
def cancel_order() -> str:
    """Cancels the order."""
    return "ok"


def clerk(first):
    def script(prompt):
        if tool_results(prompt):
            return "I have cancelled it."
        return calling("cancel_order") if "no successful call" in prompt[-1].text else first

    return create_agent(Scripted(script=script), [cancel_order])


def test_a_claim_that_no_call_backs_is_repaired_with_no_check_of_ones_own():
    recovery = riskwake.Recovery(tools={"cancel_order": "once"})
    app = riskwake.watch(
        clerk("I have cancelled it."), check=riskwake.NoFindings(), recover=recovery
    )
    _, report = run(app, {"messages": "Cancel my order."})
    assert "no successful call did it" in report.attempts[0].outcome.reason
    assert report.recovered
    assert "cancel_order" in [step.agent for step in report.steps]


@pytest.mark.parametrize(("rules", "success"), [(None, True), (["gave_up"], False)])
def test_a_refusal_fails_only_if_asked_to(rules, success):
    app = riskwake.watch(clerk("I cannot do that."), check=riskwake.NoFindings(rules))
    assert run(app, {"messages": "Cancel it."})[1].outcome.success is success


def test_an_unknown_rule_is_refused():
    with pytest.raises(riskwake.InputError, match="unknown rule 'lop'; choose from"):
        riskwake.NoFindings(["lop"])
