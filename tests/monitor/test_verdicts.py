"""What a check may answer, and what it costs."""

import asyncio
import re
from types import SimpleNamespace

import graphs
import numpy as np
import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import UserMessage
from langsmith.evaluation import EvaluationResult
from one_store import one_store  # noqa: F401
from pydantic import BaseModel
from strictness import no_faults  # noqa: F401

import riskwake


class Verdict(BaseModel):
    passed: bool
    reason: str = "the total is off"


def outcome_of(answer):
    agents = riskwake.watch(riskwake.Agents(), check=lambda task, result: answer)
    with riskwake.capture() as reports:
        agents.run(lambda run, task: run.step("a", "173"), "Add it up.")
    return reports[0].outcome


@pytest.mark.parametrize(
    ("answer", "success"),
    [
        (re.search("7", "173"), True),
        (np.float64(0.9) > 0.5, True),
        (1, True),
        (0.0, False),
        ([], False),
        (Verdict(passed=False), False),
        (Verdict(passed=True), True),
        ({"key": "correct", "score": False, "comment": None}, False),
        ({"pass": True, "score": 0.7}, True),
        ({"score": 0, "value": "N", "reasoning": "no"}, False),
        (SimpleNamespace(label="Correct", score=0.8), True),
        (EvaluationResult(key="correct", score=0), False),
        ({"results": [{"score": 1}, {"score": 0}]}, False),
        ([{"score": 1}, {"score": True}], True),
    ],
)
def test_the_usual_shapes_are_read(answer, success):
    assert outcome_of(answer).success is success


@pytest.mark.parametrize(
    "answer",
    [
        0.05,
        4,
        float("nan"),
        {"score": 0.4},
        {"score": 1, "label": "incorrect"},
        {"key": "hallucination", "score": True},
        {"errors": ["the total is off"]},
        ["the total is off"],
        object(),
    ],
)
def test_what_could_mean_either_is_unknown_with_a_warning(answer, caplog, monkeypatch):
    monkeypatch.setattr("riskwake.util.faults._logged", set())
    assert outcome_of(answer) is None
    assert "could mean a pass or a failure" in caplog.text


def test_a_verdicts_reason_and_score_are_kept():
    outcome = outcome_of({"passed": False, "score": 0.2, "explanation": "the total is off"})
    assert (outcome.reason, outcome.score) == ("the total is off", 0.2)


def test_a_policy_sees_the_outcome():
    seen = []
    graph = graphs.chain(graphs.Nodes()("a", graphs.faulty()))
    graphs.run(graphs.recovering(graph, policy=lambda report, plan: seen.append(report.outcome)))
    assert [(outcome.success, outcome.reason) for outcome in seen] == [(False, graphs.REASON)]


@pytest.mark.parametrize("how", [graphs.invoke, graphs.ainvoke])
def test_a_checks_own_model_calls_count_towards_the_report_and_the_budget(how):
    graph = graphs.chain(graphs.Nodes()("a"))
    app = graphs.recovering(
        graph,
        check=lambda *_: graphs.sure("no").invoke("Is it right?").text == "yes",
        budget=riskwake.Budget(tokens=15),
    )
    _, report = graphs.run(app, how=how)
    assert [attempt.tokens for attempt in report.attempts] == [20, 20]


def test_so_do_those_on_an_autogen_client():
    client = teams.Scripted(lambda prompt: teams.saying("fine", -0.1))

    async def check(task, result):
        return bool(await client.create([UserMessage(content="Is it right?", source="check")]))

    with riskwake.capture() as reports:
        asyncio.run(riskwake.watch(AssistantAgent("a", client), check=check).run(task="Go."))
    assert reports[0].attempts[0].tokens == 2 * reports[0].messages[-1].tokens_used > 0
