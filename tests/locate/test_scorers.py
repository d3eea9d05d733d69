import random
from pathlib import Path

import pytest
from made_up_runs import chain, many, without

from riskwake.engine.graph import assess
from riskwake.formats.files import read_recordings
from riskwake.learn.fit import fit
from riskwake.learn.fitting import FitLog, FitOptions
from riskwake.locate.allotment import calibration_size, labelled_tasks_needed
from riskwake.locate.conformal import labels_needed
from riskwake.locate.drift import drift
from riskwake.locate.locator import Locator
from riskwake.locate.methods import AGGREGATORS
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile
from riskwake.risk.scorer import RiskModel


def guessing(rng, name, length=8, **fields):
    """Only its words give the decisive step away."""
    decisive = rng.randrange(length)
    words = ["guess" if n == decisive else rng.choice(["check", "count"]) for n in range(length)]
    steps = [{"agent": "a", "content": f"I {word} it"} for word in words]
    return {"run_id": name, "success": False, "decisive_step": decisive, "steps": steps, **fields}


def test_the_light_scorer_is_the_default_once_there_are_labels(cli, run_file):
    assert "light step scorer" in cli("fit", run_file(*many(guessing, 50)), "--out", "p").out
    unseen = many(guessing, 20, seed=1)
    lines = cli("locate", run_file(*unseen), "--profile", "p", "--json").lines
    assert [line["steps"] for line in lines] == [[run["decisive_step"]] for run in unseen]


def test_model_labels_train_and_calibrate_only_when_asked(cli, run_file):
    path = run_file(*many(guessing, 40, label_origin="model"))
    out = cli("fit", path, "--out", "p").out
    assert "light step scorer, on 40" in out
    assert "--calibrate-on model" in out
    assert cli("locate", path, "--profile", "p", "--json").lines[0]["guarantee"] is None
    cli("fit", path, "--out", "p", "--calibrate-on", "model")
    assert "19 failures with model labels" in cli("locate", path, "--profile", "p").out


def test_a_run_without_the_calibrations_text_has_no_guarantee(cli, run_file):
    cli("fit", run_file(*many(guessing, 30)), "--out", "p")
    path = run_file({"run_id": "r", "steps": [{"agent": "a", "content": None}] * 3})
    (line,) = cli("locate", path, "--profile", "p", "--json").lines
    assert line["guarantee"] is None
    assert "had text" in line["reason"]


@pytest.mark.parametrize(
    ("change", "named"),
    [({"model": "new"}, "the model new"), ({"confidence": 0.5}, "verbalised signals")],
)
def test_a_run_of_another_model_or_signal_has_no_guarantee(cli, run_file, change, named):
    def with_(fields, runs):
        return [{**run, "steps": [step | fields for step in run["steps"]]} for run in runs]

    runs = with_({"model": "old", "mean_logprob": -0.1}, many(guessing, 9))
    cli("fit", run_file(*runs), "--out", "p")
    path = run_file(runs[0], *with_(change, runs[:1]))
    alike, changed = cli("locate", path, "--profile", "p", "--json").lines
    assert (alike["guarantee"]["n"], changed["guarantee"]) == (9, None)
    assert named in changed["reason"]


def test_more_labels_are_not_asked_for_where_they_would_not_help(failures):
    _, [(run, steps, assessments)] = failures(*many(guessing, 1))
    again = [step.replace(attempt=1) for step in steps]
    assert "a later attempt" in Locator(Profile()).locate(run, again, assessments).reason


@pytest.mark.parametrize("alpha", [0.5, 0.2, 0.05, 0.04, 0.03, 0.01, 0.001, 1e-20])
def test_the_labels_asked_for_are_just_enough(alpha):
    tasks = labelled_tasks_needed(alpha)
    assert calibration_size(tasks - 1) < labels_needed(alpha) <= calibration_size(tasks)


OWN = """
class Guessing:
    name = "guessing-1"
    def score(self, trace, indices):
        return ["guess" in trace.steps[index].content for index in indices]
"""


def test_a_calibration_belongs_to_its_scorer(cli, run_file):
    Path("own_scorer.py").write_text(OWN)
    path, own = run_file(*many(guessing, 9)), ("--scorer", "own_scorer:Guessing")
    cli("fit", path, "--out", "p")
    line = cli("locate", path, "--profile", "p", *own, "--json").lines[0]
    assert line["reason"] == "the profile was not calibrated for the scorer guessing-1"
    cli("fit", path, "--out", "p", *own)
    line = cli("locate", path, "--profile", "p", *own, "--json").lines[0]
    assert (len(line["steps"]), line["guarantee"]["n"]) == (1, 9)
    assert "cannot load the scorer" in cli("locate", path, "--scorer", "own_scorer:Nobody").err


class Counting:
    name = "counting"

    def __init__(self, stepwise=False):
        self.stepwise, self.calls = stepwise, 0

    def score(self, trace, indices):
        self.calls += len(indices)
        return [random.Random(f"{trace.task}{i}").choice([0, 0.2, 0.9]) for i in indices]


@pytest.fixture
def failures(run_file):
    def load(*runs):
        recordings = list(read_recordings(run_file(*(r | {"task": r["run_id"]} for r in runs))))
        return recordings, [
            (r.run, r.steps, assess(RiskModel(), r.run.task, r.steps)) for r in recordings
        ]

    return load


@pytest.mark.parametrize("aggregator", AGGREGATORS)
@pytest.mark.parametrize("method", ["lf", "rf"])
def test_lazy_scoring_gives_the_same_set_with_fewer_calls(failures, method, aggregator):
    recordings, runs = failures(*many(guessing, 19))
    profile = fit(recordings, RiskProfile(), 0, FitLog(), FitOptions(scorer=Counting()))
    for alpha in (0.2, 0.9):
        for run in runs:
            eager, lazy = Counting(), Counting(stepwise=True)
            whole, scanned = (
                Locator(profile, method, scorer=scorer, aggregator=aggregator).locate(*run, alpha)
                for scorer in (eager, lazy)
            )
            assert scanned.steps == whole.steps
            assert lazy.calls <= min(eager.calls, len(whole.steps) + 1)


@pytest.mark.parametrize("answer", [[None] * 8, [-1] * 8, [float("nan")] * 8, [1], "x" * 8, 1])
def test_a_failing_scorer_costs_the_guarantee_and_nothing_else(failures, answer):
    recordings, runs = failures(*many(guessing, 9))
    scorer = Counting()
    profile = fit(recordings, RiskProfile(), 0, FitLog(), FitOptions(scorer=scorer))
    scorer.score = lambda *_: answer
    suspects = Locator(profile, scorer=scorer).locate(*runs[0])
    assert suspects.steps
    assert suspects.guarantee is None
    assert "the scorer counting" in suspects.reason


def test_drift_is_rarely_claimed_without_cause(failures):
    def fresh(count, seed):
        return failures(
            *without(many(chain, count, seed, success=False, decisive_step=0), "correct")
        )

    p_values = []
    for seed in range(0, 40, 2):
        profile = fit(fresh(19, seed)[0], RiskProfile(), 0, FitLog())
        model = RiskModel(profile)
        later = [assess(model, r.run.task, r.steps) for r in fresh(20, seed + 1)[0]]
        p_values.append(drift(profile, later).p_value)
    assert sum(p <= 0.1 for p in p_values) <= 4
    assert drift(profile, later[:9]) is None


def test_locate_warns_when_failures_have_drifted(cli, run_file):
    cli("fit", run_file(*many(guessing, 19)), "--out", "p")
    alike, longer = (many(guessing, 20, seed=1, length=length) for length in (8, 20))
    assert not cli("locate", run_file(*alike), "--profile", "p").err
    warning = cli("locate", run_file(*longer), "--profile", "p").err
    assert "differ from the calibration runs in their number of steps" in warning
