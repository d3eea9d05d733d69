import random

import pytest
from turns import ASK, DONE, DOWN, LOOK, says, used, user


def risks(run):
    return [step["risk"] for step in run["steps"]]


def test_an_ancestor_counts_once_however_many_paths_lead_to_it(score):
    sure = {"confidence": 1}
    diamond = score(
        {"confidence": 0.5, "parents": []},
        *[sure | {"parents": parents} for parents in ([0], [0], [1, 2])],
    )["steps"][3]
    assert (diamond["risk"], diamond["propuq"]) == pytest.approx((0.5, 0.75), abs=0.003)


def test_on_a_small_tree_it_is_propuq(score):
    rng = random.Random(0)
    steps = [
        {"confidence": rng.random(), "parents": parents}
        | {"acceptance": {str(parent): rng.random() for parent in parents} if n == 2 else {}}
        for n, parents in enumerate(([], [], [0, 1], [], [2, 3]))
    ]
    run = score(*steps)
    assert risks(run) == pytest.approx([step["propuq"] for step in run["steps"]])


def test_a_long_healthy_run_stays_low(score):
    rounds = [
        step
        for n in range(150)
        for step in used("read_page", f"Text of page {n}. Next is {n + 1}.", page=n)
    ]
    run = score(*user("Read the book from page 0."), *rounds, *says("It is about a whale."))
    assert max(risks(run)) < 0.15
    assert max(step["run_risk"] for step in run["steps"]) < 0.15
    assert run["steps"][-1]["propuq"] > 0.99


def test_long_and_busy_work_is_red_only_if_it_ends_badly(score):
    steps = user("Fix the parser. " * 200)
    for n in range(20):
        steps += used("bash", f"{n + 1} failed in 0.{n}s", command="pytest")
        steps += used("edit_file", "", path="parser.py", text=f"size = {n * 37}\n" * 30)
        steps += used("bash", "", command=f"python check{n}.py")
    good = score(*steps, *used("bash", "21 passed", command="pytest"), *says("It is fixed."))
    bad = score(*steps, *used("bash", "1 failed", command="pytest"), *says("It is fixed."))
    assert good["risk"] < 0.6 < 0.85 < bad["risk"]


def test_a_long_healthy_conversation_stays_under_the_alert(score):
    rng = random.Random(0)

    def talk(words):
        return " ".join("".join(rng.choices("etaoinshr", k=5)) for _ in range(words))

    turns = [step for _ in range(100) for step in user(talk(20)) + says(talk(80))]
    assert score(*turns)["risk"] < 0.5


def test_an_error_that_was_dealt_with_fades(score):
    clean, repaired, ignored = (
        score(*ASK, *calls, *says("It is all done.")) for calls in (DONE, DOWN + DONE, DOWN + LOOK)
    )
    assert risks(repaired)[-1] < 0.1 < 0.6 < risks(ignored)[-1]
    assert clean["risk"] < repaired["risk"] < 0.2 < ignored["risk"]


@pytest.mark.parametrize("unsure", [None, 1, 5])
def test_the_top_suspect_is_the_first_write_unless_the_model_says_otherwise(cli, run_file, unsure):
    steps = [{"agent": "a", **step} for step in ASK + LOOK + DONE + says("It is cancelled.")]
    for index in (1, 3, 5) if unsure else ():
        steps[index]["mean_logprob"] = -2 if index == unsure else -0.01
    path = run_file({"run_id": "r", "success": False, "steps": steps})
    (found,) = cli("locate", path, "--json").lines
    assert (found["top"], found["guarantee"]) == (unsure or 3, None)
