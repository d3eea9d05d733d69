import json
import random
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from made_up_runs import chain, many, support, without

from riskwake.cli import main
from riskwake.cli.fit_options import FitFlags
from riskwake.engine.graph import RunGraph, assess
from riskwake.formats.files import read_recordings
from riskwake.formats.profile_file import load_profile
from riskwake.learn import trees
from riskwake.learn.alarm import alarm_threshold
from riskwake.learn.examples import examples_of
from riskwake.learn.fitting import FitLog
from riskwake.learn.holdout import hold_out
from riskwake.learn.metrics import auroc
from riskwake.risk.predictor import Forest
from riskwake.risk.scorer import RiskModel
from riskwake.risk.wording import Vocabulary, Wording


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    for make in (chain, support):
        path = folder / f"{make.__name__}.jsonl"
        path.write_text("\n".join(map(json.dumps, many(make, 300))))
        with pytest.raises(SystemExit, match="0"):
            main(["fit", str(path), "--out", str(folder / make.__name__), "--trees", "20"])
    return folder


@pytest.fixture
def scored(cli, run_file, profiles):
    def run(make, runs):
        return cli("score", run_file(*runs), "--profile", profiles / make.__name__, "--json").lines

    return run


@pytest.mark.parametrize("make", [chain, support])
def test_risk_is_a_probability_and_the_alarm_keeps_its_rate(scored, make):
    runs = many(make, 400, seed=1)
    lines = scored(make, runs)
    failed = np.array([not run["success"] for run in runs])
    risks = np.array([line["risk"] for line in lines])
    alarmed = np.array([line["alarm_step"] is not None for line in lines])
    assert all(line["calibrated"] for line in lines)
    assert auroc(failed, risks) > 0.85
    assert risks.mean() == pytest.approx(failed.mean(), abs=0.08)
    assert alarmed[~failed].mean() < 0.25  # one calibration; the next test averages over many
    assert alarmed[failed].mean() > 0.6


@pytest.mark.parametrize("trials", [1, 4])
def test_the_alarms_rate_holds_on_average_over_calibrations(trials):
    rng = random.Random(0)

    def rate():
        tasks = [(str(task), rng.random()) for task in range(19)]
        peaks = [task for task in tasks for _ in range(rng.randint(1, trials))]
        return 1 - alarm_threshold(peaks, 0.1)

    assert fmean(rate() for _ in range(1500)) == pytest.approx(0.1, abs=0.005)
    assert alarm_threshold([(str(task), 0.5) for task in range(8)] * 9, 0.1) is None


@pytest.mark.parametrize("make", [chain, support])
def test_cutting_a_run_short_changes_no_earlier_score(scored, make):
    runs = without(many(make, 15, seed=2), "decisive_step")
    cuts = [(n, end) for n, run in enumerate(runs) for end in range(1, len(run["steps"]))]
    whole = scored(make, runs)
    cut = scored(make, [{**runs[n], "steps": runs[n]["steps"][:end]} for n, end in cuts])
    assert [line["steps"] for line in cut] == [whole[n]["steps"][:end] for n, end in cuts]


def test_labels_and_task_ids_are_no_features(scored):
    runs = many(chain, 10, seed=3, task_id="t", system="s")
    bare = without(runs, "success", "decisive_step", "correct", "task_id", "system")
    assert scored(chain, runs) == scored(chain, bare)


def test_previews_and_late_arrivals_leave_no_trace(profiles, run_file):
    model = RiskModel(load_profile(profiles / "chain"))
    (recording,) = read_recordings(run_file(*many(chain, 1, seed=4)))
    graph = RunGraph(model.begin(recording.run.task))
    for features in reversed(model.features(recording.steps)):
        graph.preview(features)
        graph.add([features])
        graph.release()
    assert graph.assessments == assess(model, recording.run.task, recording.steps)


@pytest.mark.parametrize(
    "change", [{"content": None}, {"mean_logprob": None}, {"confidence": 0.5}], ids=str
)
def test_a_run_that_is_recorded_otherwise_is_not_calibrated(scored, change):
    (run,) = many(chain, 1)
    (line,) = scored(chain, [{**run, "steps": [step | change for step in run["steps"]]}])
    assert (line["calibrated"], line["alarm_step"]) == (False, None)
    assert not any(step["signal"] == "fitted" or step["ieprop"] for step in line["steps"])


def test_lost_signals_are_noticed_where_only_replies_in_text_had_them(cli, run_file):
    def with_signals(run):
        *_, call, result, reply = run["steps"]
        code = {"agent": "router", "content": "To the bot"}
        return {**run, "steps": [code, call, result, reply | {"mean_logprob": -0.1}]}

    runs = list(map(with_signals, many(support, 60)))
    cli("fit", run_file(*runs), "--out", "p", "--trees", 0)
    path = run_file(runs[0], *without(runs[:1], "mean_logprob"))
    kept, lost = cli("score", path, "--profile", "p", "--json").lines
    assert [step["calibrated"] for step in kept["steps"]] == [True] * 4
    assert [step["calibrated"] for step in lost["steps"]] == [True] * 3 + [False]


def test_another_model_is_not_calibrated(cli, run_file):
    def by(model, runs):
        return [{**run, "steps": [s | {"model": model} for s in run["steps"]]} for run in runs]

    runs = many(support, 60)
    cli("fit", run_file(*by("old", runs)), "--out", "p", "--trees", 0)
    path = run_file(*by("old", runs[:1]), *by("new", runs[:1]))
    lines = cli("score", path, "--profile", "p", "--json").lines
    assert [line["calibrated"] for line in lines] == [True, False]


def test_no_task_both_trains_and_calibrates(run_file):
    runs = [run | {"task_id": str(n % 90)} for n, run in enumerate(many(chain, 270))]
    examples = examples_of(list(read_recordings(run_file(*runs))), RiskModel(), FitLog())
    holdout = hold_out(examples, 0.1, None, seed=0)
    for_sets = [failure.example.task for failure in holdout.failures]
    assert len(for_sets) == len(set(for_sets)) == 19
    assert len({run.task for run in holdout.good_runs}) == 9
    calibrating = {*for_sets, *(run.task for run in holdout.good_runs)}
    assert calibrating.isdisjoint(example.task for example in holdout.training)


@pytest.mark.parametrize(
    ("runs", "said"),
    [
        (many(support, 40, success=True), "and there are 40 and 0"),
        (many(support, 8), "Skipped the probability of failure: it needs 10"),
        (many(support, 28, seed=5), "Skipped the alarm"),
        (many(support, 60, steps=[]), "Skipped the probability of failure"),
        (many(support, 60, steps=[{"agent": "a", "content": ""}]), "Fitted the probability"),
        (many(support, 60, steps=[{"agent": "a", "content": None}] * 2), "Fitted the alarm"),
        (many(support, 60, steps=[{"agent": "u", "kind": "user", "content": "?"}]), "Fitted the"),
    ],
    ids=["one class", "few", "none to spare", "no steps", "one step", "no text", "no agent"],
)
def test_thin_data_fits_what_it_can_and_says_the_rest(cli, run_file, runs, said):
    path = run_file(*runs)
    assert said in cli("fit", path, "--out", "p", "--trees", 5).out
    assert len(cli("score", path, "--profile", "p", "--json").lines) == len(runs)


@pytest.mark.parametrize(
    ("runs", "said"),
    [
        (many(support, 30, task="Help"), "30 runs are trials of 1 task"),
        (many(support, 25, success=False, decisive_step=1), "0 and 25, of which 0 and 19"),
        (many(support, 12, success=False, decisive_step=1), "29 tasks, and there are 12"),
        (
            many(support, 3, success=False, decisive_step=1)
            + many(support, 2, 1, success=False, decisive_step=1, label_origin="replay"),
            "of one origin, and there are 3 (person)",
        ),
    ],
    ids=["one task", "set aside", "scorer", "origins"],
)
def test_counts_that_differ_from_the_users_own_are_explained(cli, run_file, runs, said):
    assert said in cli("fit", run_file(*runs), "--out", "p").out


def test_injected_failures_do_not_raise_the_probability_of_failure(cli, run_file):
    same = {"steps": [{"agent": "a", "content": "x"}]}
    runs = many(support, 90, success=True, **same) + many(support, 10, 1, success=False, **same)
    runs += many(support, 100, 2, success=False, decisive_step=0, label_origin="injected", **same)
    cli("fit", run_file(*runs), "--out", "p", "--trees", 0)
    (line,) = cli("score", run_file(runs[0]), "--profile", "p", "--json").lines
    assert line["risk"] == pytest.approx(0.1, abs=0.02)


def test_a_rate_that_is_given_counts_even_if_it_is_the_default():
    assert FitFlags().settings() is None  # `fit --app` then keeps the active profile's
    assert FitFlags(false_alarms=0.1).settings().false_alarms == 0.1


WITHOUT = """
import sys
class Refuse:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in sys.argv[1].split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Refuse())
from riskwake.cli import main
main(sys.argv[2:])
"""


def run_without(packages, *arguments):
    command = [sys.executable, "-c", WITHOUT, packages, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_a_fitted_profile_is_used_with_numpy_alone(profiles, run_file):
    path, profile = run_file(*many(chain, 9)), profiles / "chain"
    out = run_without("torch sklearn scipy", "locate", path, "--profile", profile)
    assert "80% coverage" in out


def test_without_torch_the_rest_is_fitted(run_file):
    out = run_without("torch", "fit", run_file(*many(chain, 120)), "--out", "p", "--trees", 5)
    assert "Skipped IE-Prop: training it needs the extra `learn`" in out
    assert "Fitted the alarm" in out


def test_damaged_weights_are_refused_by_name(cli, run_file):
    path = run_file(*many(support, 60))
    cli("fit", path, "--out", "mine", "--trees", 0)
    weights = next(Path("mine").glob("*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "mine: the profile is damaged" in cli("score", path, "--profile", "mine").err


def test_exported_trees_vote_as_they_were_grown():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 6))
    grown = trees.grow(rows, rows[:, 0] * rows[:, 1] > 0, np.ones(300), 10, seed=0)
    forest = Forest(trees.export(grown))
    assert [forest.mean(row) for row in rows] == pytest.approx(grown.predict(rows), abs=1e-6)


def test_the_running_score_of_wording_is_that_of_its_vector():
    rng = np.random.default_rng(0)
    terms = np.arange(0, 60, 2, dtype=np.uint32)
    vocabulary = Vocabulary(terms, 1 + rng.random(30), rng.normal(size=(30, 3)))
    wording = Wording(vocabulary)
    for _ in range(50):
        wording.add(np.unique(rng.integers(70, size=5)).astype(np.uint32))
        found, values = wording.vector()
        assert wording.scores == pytest.approx(values @ vocabulary.weights[found])
