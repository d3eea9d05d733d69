"""Live policies. The profile is fitted on runs in which an unsure step means failure."""

import pytest
from alarms import alarming
from graphs import Scripted, chain, decisions, recovering, run, saying
from langchain_core.tools import tool

import riskwake


@pytest.fixture
def profile():
    return alarming()


@pytest.fixture
def graph(node):
    def model(*logprobs):
        remaining = list(logprobs)
        return Scripted(script=lambda p: saying("text", remaining.pop(0) if remaining else -0.001))

    return lambda **then: chain(
        node("a", model()), node("b", model(-3.5), **then), node("c", model())
    )


def test_a_hook_hears_the_alarm_once(graph, profile):
    alarms = []
    result, _ = run(riskwake.watch(graph(), profile=profile, on_alarm=alarms.append))
    riskwake.flush()
    assert (len(result["log"]), [alarm.assessment.agent for alarm in alarms]) == (3, ["b"])


def test_the_alarm_stops_the_run_before_its_next_tool_call(graph, node, profile, how):
    paid = []

    @tool
    def pay() -> str:
        """Pays."""
        return str(paid.append(1))

    app = riskwake.watch(graph(then=lambda *_: pay.invoke({})), profile=profile, on_alarm="stop")
    with pytest.raises(riskwake.RunStopped) as raised:
        how(app, {"log": []})
    assert (paid, node.ran["c"], raised.value.report.outcome.source) == ([], 0, "alarm")


def test_the_alarm_rolls_back_at_once(graph, node, profile, how):
    app = recovering(graph(), watching={"profile": profile, "on_alarm": "rollback"})
    result, report = run(app, how=how)
    assert (len(result["log"]), node.ran["b"], node.ran["c"]) == (3, 2, 1)
    assert report.attempts[0].outcome.source == "alarm"
    assert report.attempts[0].suspects.guarantee is None


def test_a_run_that_may_not_be_rolled_back_goes_on(graph, node, profile):
    watching = {"profile": profile, "on_alarm": "rollback"}
    result, report = run(recovering(graph(), watching=watching, policy=lambda report, plan: None))
    assert (len(result["log"]), decisions(report), report.outcome.success) == (3, [None], True)
