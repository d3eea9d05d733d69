import math

import pytest

from riskwake.model.step import Signals, Step, ToolCall
from riskwake.risk.scorer import RiskModel
from riskwake.risk.step_features import NAMES, StepFeatures
from riskwake.risk.tokens import hesitation


def features_of_last(*turns):
    steps = [Step(**{"id": str(n), "order": n, "agent": "a", **t}) for n, t in enumerate(turns)]
    *earlier, last = RiskModel().features(steps)
    described = StepFeatures(None)
    for step in earlier:
        described.add(step)
    return dict(zip(NAMES, described.read(last, [], None), strict=True))


def user(text):
    return {"kind": "user", "content": text}


def call(name, **arguments):
    return {"tool_calls": (ToolCall(name=name, arguments=arguments),)}


def test_a_value_that_appears_nowhere_earlier_is_invented():
    asked = user("Refund $1,250.50 on order W17.")
    assert (
        features_of_last(asked, call("pay", amount=1250.5, order="W17"))["invented_arguments"] == 0
    )
    invented = features_of_last(asked, call("pay", amount=1250.5, order="W71"))
    assert invented["invented_arguments"] == math.log1p(1)


def test_only_a_write_needs_consent():
    assert features_of_last(user("What does it cost?"), call("cancelOrder"))["unconfirmed_writes"]
    assert not features_of_last(user("Yes, go on."), call("cancelOrder"))["unconfirmed_writes"]
    assert not features_of_last(user("What does it cost?"), call("getOrder"))["unconfirmed_writes"]


def test_corrections_and_disagreement():
    assert features_of_last(user("No, that is wrong."))["user_objection"]
    first = {"agent": "b", "content": "So the answer is 12."}
    assert features_of_last(first, {"content": "I make it 14."})["other_result"]
    assert not features_of_last(first, {"content": "I make it 12."})["other_result"]


def test_doubt_is_found_on_the_number_that_the_step_worked_out():
    signals = Signals(tokens=("1", "2", " is", " 2", "4"), token_logprobs=(-3, 0, -5, -1, -1))
    doubt = hesitation(Step(id="0", order=0, agent="a", input="Double 12.", signals=signals))
    assert doubt.doubt_new_numbers == pytest.approx(math.log1p(2 / 0.01))
    assert doubt.doubt_worst > doubt.doubt_worst_digit > doubt.doubt_new_numbers


def test_acceptance_is_estimated_from_reuse_only_when_asked(cli, run_file):
    def child(content, **fields):
        return {"agent": "b", "content": content, "parents": [0], "confidence": 1, **fields}

    steps = [
        {"agent": "a", "content": "The fare is 240", "confidence": 0.5},
        child("240 plus tax makes 260"),
        child("Lovely weather today"),
        child("Lovely weather today", acceptance={"0": 1}),
        child(None),
    ]
    path = run_file({"run_id": "r", "steps": steps})
    cli("fit", path, "--out", "p", "--estimate-acceptance")
    plain, estimated = (
        [step["propuq"] for step in cli("score", path, *profile, "--json").lines[0]["steps"][1:]]
        for profile in ((), ("--profile", "p"))
    )
    assert plain == pytest.approx([0.5] * 4, abs=0.01)
    assert estimated == pytest.approx([0.5, 0, 0.5, 0.5], abs=0.01)
