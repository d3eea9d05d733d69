import random
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from riskwake.formats.profile_file import load_profile
from riskwake.learn.metrics import auroc


def trip(rng, name, tools=("find_flight", "find_hotel", "book_trip"), **fields):
    steps = [{"agent": "user", "kind": "user", "content": "Plan a zanzibar trip. " * 3}]
    for number, tool in enumerate(tools):
        call = {"name": tool, "arguments": {"choice": "abcdefgh"[number]}}
        thought = "Working on it. " * rng.randint(1, 20)
        steps.append({"agent": "bot", "content": thought, "tool_calls": [call]})
        steps.append({"agent": tool, "kind": "tool", "content": "fine"})
    steps.append({"agent": "bot", "content": "Enjoy. " * rng.randint(1, 20)})
    return {"run_id": name, "steps": steps, **fields}


@pytest.fixture
def fitted(cli, run_file):
    def fit(runs):
        printed = cli("fit", run_file(*runs), "--out", "p").out
        return printed, lambda new: cli("score", run_file(*new), "--profile", "p", "--json").lines

    return fit


def test_traffic_alone_teaches_what_is_usual_and_keeps_no_text(fitted, cli, run_file):
    rng = random.Random(0)
    printed, scored = fitted([trip(rng, f"a{n}") for n in range(100)])
    assert "an alarm on the most unusual 10% of runs" in printed
    usual = scored([trip(rng, f"b{n}") for n in range(200)])
    assert 0.02 < fmean(run["alarm_step"] is not None for run in usual) < 0.2
    odd = trip(rng, "odd", ("list_files", "read_file", "read_file", "read_mail", "read_mail"))
    (run,) = scored([odd])
    assert run["risk"] > max(each["risk"] for each in usual)
    assert (run["calibrated"], run["steps"][run["alarm_step"]]["unusual"]) == (False, True)
    assert "unusual at step" in cli("score", run_file(odd), "--profile", "p").out
    stored = b"".join(path.read_bytes() for path in Path("p").iterdir())
    assert not any(word in stored for word in (b"zanzibar", b"find_flight"))


def test_identical_runs_are_never_unusual_and_unfamiliar_ones_raise_no_alarm(fitted):
    same = [trip(random.Random(0), f"a{n}") for n in range(30)]
    _, scored = fitted(same)
    blind = same[0] | {"steps": [{"agent": "bot", "content": None}] * 9}
    assert [run["alarm_step"] for run in scored([same[0], blind])] == [None, None]


def test_every_label_helps_from_the_first(fitted):
    rng = random.Random(0)
    good, bad = ("find_flight", "find_hotel"), ("find_flight", "find_train")

    def runs(prefix, count):
        return [trip(rng, f"{prefix}{n}", bad if n % 2 else good) for n in range(count)]

    traffic, unseen, found = runs("a", 40), runs("b", 100), []
    for labels in (0, 2, 12):
        labelled = [run | {"success": n % 2 == 0} for n, run in enumerate(traffic[:labels])]
        scores = fitted(labelled + traffic[labels:])[1](unseen)
        assert not any(run["calibrated"] for run in scores)
        found.append(auroc(np.arange(100) % 2 == 1, np.array([run["risk"] for run in scores])))
    assert found == sorted(found)
    assert found[2] > found[0] + 0.15


def test_labels_of_failures_alone_do_not_turn_every_run_red(fitted):
    rng = random.Random(0)
    _, scored = fitted([trip(rng, f"a{n}", success=False) for n in range(8)])
    assert scored([trip(rng, "b")])[0]["risk"] < 0.3


def test_a_few_outcomes_are_believed_only_as_far_as_they_predict_unseen_tasks(fitted):
    """Only the words tell failures apart here, and the baseline does not read them."""

    def runs(prefix, count, telling):
        rng = random.Random(0)
        for number in range(count):
            run, failed = trip(rng, f"{prefix}{number}"), number % 2 == 1
            word = "Maybe" if (failed if telling else rng.random() < 0.5) else "Enjoy"
            run["steps"][-1]["content"] = f"{word} it."
            yield run | {"success": not failed}

    shares = {}
    for telling in (False, True):
        _, scored = fitted(runs("a", 50, telling))
        shares[telling] = load_profile(Path("p")).risk.blend_share
    assert shares[False] < 0.2 < 0.5 < shares[True]
    risks = [run["risk"] for run in scored(runs("b", 40, telling=True))]
    assert max(risks[::2]) < 0.5 < min(risks[1::2])
