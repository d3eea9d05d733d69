import math

import pytest

FAN_IN = [
    {"confidence": 0.8, "parents": []},
    {"confidence": 0.7, "parents": []},
    {"confidence": 0.95, "parents": []},
    {"confidence": 0.9, "parents": [0, 1, 2], "acceptance": {"0": 0.9, "1": 0.9, "2": 0.3}},
]


def test_the_papers_worked_example(score):
    assert score(*FAN_IN)["steps"][3]["propuq"] == pytest.approx(0.46934, abs=1e-4)


def test_normalised_acceptance(cli, run_file):
    path = run_file({"run_id": "r", "steps": [{"agent": "a", "content": "x", **s} for s in FAN_IN]})
    cli("fit", path, "--out", "p", "--normalise-acceptance")
    (run,) = cli("score", path, "--profile", "p", "--json").lines
    assert run["steps"][3]["propuq"] == pytest.approx(0.28806, abs=1e-4)


@pytest.mark.parametrize(
    ("fields", "signal", "local"),
    [
        ({"confidence": 0.75, "mean_logprob": -3}, "verbalised", 0.25),
        ({"token_logprobs": [-0.1, -0.3]}, "msp", 0.18127),
        ({"mean_logprob": -0.2, "entropy": 5}, "msp", 0.18127),
        ({"top_logprobs": [[math.log(0.7), math.log(0.2)]]}, "topk_entropy", 0.72985),
        ({"entropy": math.log(10), "vocabulary_size": 100}, "entropy", 0.5),
        ({"confidence": 1}, "verbalised", 0.001),
        ({"confidence": 0}, "verbalised", 0.99),
        ({}, "prior", 0.02),
        ({"content": " "}, "finding", 0.55),
        ({"content": None}, "prior", 0.02),
        ({"kind": "tool", "content": "[]"}, "empty", 0.1),
        ({"kind": "tool", "content": "Error: no such order"}, "error", 0.3),
        ({"kind": "tool", "content": '{"error": "no such order"}'}, "error", 0.3),
        ({"kind": "tool", "content": "ValueError('no')"}, "error", 0.3),
        ({"kind": "tool", "content": "fine", "error": True}, "error", 0.3),
        ({"kind": "tool", "content": '{"error": null, "total": 3}'}, "none", 0.001),
        ({"kind": "tool", "content": "A page about error handling"}, "none", 0.001),
        ({"kind": "user"}, "none", 0.001),
    ],
)
def test_local_risk(score, fields, signal, local):
    (step,) = score(fields)["steps"]
    assert (step["signal"], step["local"]) == (signal, pytest.approx(local, abs=1e-4))


def test_a_profile_can_prefer_a_signal(cli, run_file):
    step = {"agent": "a", "content": "x", "mean_logprob": -1, "entropy": 2}
    path = run_file({"run_id": "r", "steps": [step]})
    cli("fit", path, "--out", "p", "--signal", "entropy")
    assert (
        cli("score", path, "--profile", "p", "--json").lines[0]["steps"][0]["signal"] == "entropy"
    )


def test_only_an_identical_call_is_a_repeat(score):
    def call(**arguments):
        return {"tool_calls": [{"name": "find", "arguments": arguments}]}

    steps = score(call(a=1, b=2), call(a=2, b=2), call(b=2, a=1))["steps"]
    assert [step["local"] for step in steps] == [0.02, 0.02, 0.2]


def test_parallel_branches_that_make_one_call_do_not_repeat_it(score):
    def call(*parents):
        return {"tool_calls": [{"name": "rate", "arguments": {"of": "USD"}}], "parents": parents}

    steps = score({"kind": "user"}, call(0), call(0), call(2))["steps"]
    assert [step["signal"] for step in steps[1:]] == ["prior", "prior", "repeated_call"]
    assert score(call(), call())["steps"][1]["signal"] == "repeated_call"  # no edge was recorded


def test_unrecorded_parents_are_what_is_new_to_the_agent_and_its_own_last_turn(score):
    run = score(
        {"agent": "user", "kind": "user"},
        {"agent": "a", "tool_calls": [{"name": "find"}, {"name": "read"}]},
        {"agent": "find", "kind": "tool"},
        {"agent": "read", "kind": "tool"},
        {"agent": "b"},
        {"agent": "a"},
        {"agent": "b"},
    )
    parents = [step["parents"] for step in run["steps"]]
    assert parents == [[], [0], [1], [1], [0, 1, 2, 3], [1, 2, 3, 4], [4, 5]]


def test_labels_change_no_score(cli, run_file):
    bare = {"run_id": "r", "steps": [{"agent": "a", "content": "x"}]}
    labelled = {**bare, "success": False, "decisive_step": 0, "task_id": "t"}
    labelled["steps"] = [{**bare["steps"][0], "correct": False}]
    first, second = cli("score", run_file(bare, labelled), "--json").lines
    assert first == second
