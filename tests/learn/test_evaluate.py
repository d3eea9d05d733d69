from pathlib import Path

import numpy as np
import pytest
from made_up_runs import chain, many, support, without
from sklearn.metrics import roc_auc_score

from riskwake.learn import metrics
from riskwake.locate.defaults import METHODS


def test_metrics():
    correct = np.array([0, 1, 0, 1, 1, 1], bool)
    assert metrics.prr(~correct, -np.arange(6.0)) == pytest.approx(0.60526, abs=1e-4)
    assert metrics.prr(np.zeros(4, bool), np.arange(4.0)) is None
    assert metrics.prr(np.arange(6) < 3, np.ones(6)) == pytest.approx(0)  # the order says nothing

    rng = np.random.default_rng(0)
    failed, scores = rng.random(200) < 0.3, rng.integers(5, size=200) * 1.0
    assert metrics.auroc(failed, scores) == pytest.approx(roc_auc_score(failed, scores))

    failed, by_system = np.array([0, 0, 1, 0, 1, 1], bool), np.repeat([0.2, 0.8], 3)
    assert metrics.auroc(failed, by_system) > metrics.auroc_within(
        failed, by_system, list("aaabbb")
    )
    assert metrics.calibration_error(failed, by_system) == pytest.approx(2 / 15)


def test_figures_stand_beside_baselines(cli, run_file):
    runs = without(many(chain, 90, system="a") + many(chain, 90, 1, system="b"), "correct")
    (found,) = cli("evaluate", run_file(*runs), "--json", "--trees", 0, "--plots", "plots").lines

    estimators = found["estimators"]
    assert {"risk", "propuq", "rupa", "step count", "text length", "last step's own"} < {
        *estimators
    }
    risk = estimators["risk"]
    assert risk["interval"][0] < risk["auroc"] < risk["interval"][1]
    assert risk["interval"][0] > estimators["step count"]["auroc"]
    assert risk["auroc_by_prefix"]["1"] < risk["auroc_by_prefix"]["4"]
    assert found["alarms"]["risk"]["caught"] > found["alarms"]["step count"]["caught"]
    assert risk["auroc_by_system"].keys() == found["systems"].keys() == {"a", "b"}

    sets = {(row["scorer"], row["method"], row["alpha"]): row for row in found["sets"]}
    for method in METHODS:
        for alpha in (0.1, 0.2, 0.3):
            assert sets["light", method, alpha]["coverage"] > 1 - alpha - 0.01
    ruled_out = [
        sets[by, "window", 0.2]["ruled_out"] for by in ("light", "position only", "uniform")
    ]
    assert ruled_out[0] > max(ruled_out[1:]) + 0.2
    assert sets["light", "rf", 0.3]["scorer_calls"] < sets["light", "twf", 0.3]["scorer_calls"]
    drawn = {path.name for path in Path("plots").iterdir()}
    assert drawn == {"auroc-by-prefix.png", "calibration.png", "coverage.png", "ruled-out.png"}


def test_outcomes_that_only_a_tasks_other_trials_reveal_are_not_learnt(cli, run_file):
    def trial(task, number):
        word = "".join(chr(97 + int(digit)) for digit in str(task))
        steps = [{"agent": "a", "content": f"about {word}"}]
        success = np.random.default_rng(task).random() < 0.5
        return {"run_id": f"{task}-{number}", "task_id": task, "success": success, "steps": steps}

    path = run_file(*(trial(task, number) for task in range(80) for number in range(4)))
    (found,) = cli("evaluate", path, "--json", "--trees", 10).lines
    assert found["estimators"]["risk"]["auroc"] < 0.65


def test_a_profile_is_measured_as_score_and_locate_use_it(cli, run_file):
    cli("fit", run_file(*without(many(chain, 120), "correct")), "--out", "p", "--trees", 0)
    runs = many(chain, 80, seed=1, system="[bold]x")
    path, profile = run_file(*runs), ("--profile", "p")
    (found,) = cli("evaluate", path, *profile, "--json", "--alpha", 0.2).lines

    risks = [line["risk"] for line in cli("score", path, *profile, "--json").lines]
    expected = roc_auc_score([not run["success"] for run in runs], risks)
    assert found["estimators"]["risk"]["auroc"] == pytest.approx(expected)
    decisive = {run["run_id"]: run["decisive_step"] for run in runs}
    located = cli("locate", path, *profile, "--json").lines
    covered = np.mean([decisive[line["run_id"]] in line["steps"] for line in located])
    assert found["sets"][0]["coverage"] == pytest.approx(covered)

    table = cli("evaluate", path, *profile).out
    assert f"{expected:.3f}" in table
    assert "Locating with the scorer light" in table
    assert "tasks that the profile was fitted on" in table


def test_too_little_to_evaluate_is_said(cli, run_file):
    assert (
        "needs runs of 5 tasks, and there are 4" in cli("evaluate", run_file(*many(support, 4))).err
    )
    out = cli("evaluate", run_file(*without(many(support, 9), "success"))).out
    assert "No figures for risk" in out
    assert "No figures for locating" in out


def test_sets_are_shown_at_an_alpha_that_the_labels_allow(cli, run_file):
    runs = many(support, 4, success=False, decisive_step=1) + many(support, 4, 1, success=True)
    out = cli("evaluate", run_file(*runs), "--method", "window").out
    assert "the cost at α = 0.3" in out
    assert "Suspect sets (default, window, α = 0.3) hold" in out
