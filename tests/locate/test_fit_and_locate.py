import json
import random
from pathlib import Path

import pytest


def failure(rng, name, **fields):
    doubts = [rng.random() ** 6 * 0.9 for _ in range(8)]
    first_error = [d * (1 - max([0, *doubts[:i]])) for i, d in enumerate(doubts)]
    return {
        "run_id": name,
        "success": False,
        "decisive_step": rng.choices(range(8), first_error)[0],
        "steps": [{"agent": "a", "content": "x", "confidence": 1 - doubt} for doubt in doubts],
        **fields,
    }


def failures(count, seed=0, **fields):
    rng = random.Random(seed)
    return [failure(rng, f"{seed}-{n}", **fields) for n in range(count)]


def test_a_fitted_profile_covers_unseen_failures(cli, run_file):
    assert cli("fit", run_file(*failures(400)), "--out", "p").code == 0
    unseen = failures(400, seed=1)
    found = cli("locate", run_file(*unseen), "--profile", "p", "--json").lines

    covered = [
        run["decisive_step"] in line["steps"] for run, line in zip(unseen, found, strict=True)
    ]
    assert 0.73 < sum(covered) / 400 < 0.9
    assert sum(len(line["steps"]) for line in found) / 400 < 5
    assert found[0].keys() >= {"run_id", "steps", "first", "last", "top", "guarantee", "reason"}
    assert found[0]["guarantee"] == {"alpha": 0.2, "n": 119, "origin": "person"}


def test_without_labels_there_is_a_set_but_no_guarantee(cli, run_file):
    steps = [{"agent": "a", "content": "x", "confidence": c} for c in (0.999, 0.4, 0.1, 0.999)]
    passed = {"run_id": "passed", "success": True, "steps": steps}
    (line,) = cli("locate", run_file({"run_id": "r", "steps": steps}, passed), "--json").lines
    assert (line["steps"], line["top"], line["guarantee"]) == ([1, 2], 1, None)
    assert "4 more" in line["reason"]


def test_trials_of_one_task_count_as_one(cli, run_file):
    path = run_file(*failures(30, task_id="same"))
    assert "needs `decisive_step` on failed runs of 4 tasks" in cli("fit", path, "--out", "p").out
    assert "3 more" in cli("locate", path, "--profile", "p", "--json").lines[0]["reason"]


def test_labels_from_a_model_do_not_calibrate(cli, run_file):
    path = run_file(*failures(30, label_origin="model"))
    cli("fit", path, "--out", "p")
    assert cli("locate", path, "--profile", "p", "--json").lines[0]["guarantee"] is None


def test_the_same_data_and_seed_give_the_same_profile(cli, run_file):
    path = run_file(*failures(20))
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("fit", path, "--out", out, "--seed", seed)
    a, b, c = (json.loads(Path(out, "profile.json").read_text())["id"] for out in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: text.replace('"seed":0', '"seed":1'), "do not match its id"),
        (lambda text: text.replace('"version":2', '"version":99'), "version 99 is newer"),
        (lambda text: "{}", "not a riskwake profile"),
    ],
)
def test_a_spoiled_profile_is_refused_by_name(cli, run_file, spoil, message):
    path = run_file(*failures(5))
    cli("fit", path, "--out", "mine")
    index = Path("mine/profile.json")
    index.write_text(spoil(index.read_text()))
    result = cli("score", path, "--profile", "mine")
    assert result.code == 1
    assert "mine" in result.err
    assert message in result.err


@pytest.mark.parametrize("flag", [("--alpha", 0), ("--alpha", "nan"), ("--method", "guess")])
def test_a_bad_flag_is_named(cli, run_file, flag):
    result = cli("locate", run_file(*failures(1)), *flag)
    assert result.code == 1
    assert flag[0][2:] in result.err
