"""IE-Prop's training, a real encoder, and fine-tuning."""

import math
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from made_up_runs import chain, many, without

from riskwake.formats.files import read_recordings
from riskwake.formats.profile_file import load_profile
from riskwake.learn.examples import examples_of
from riskwake.learn.fitting import FitLog
from riskwake.learn.metrics import auroc
from riskwake.learn.splits import folds_of
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import Inputs, RiskProfile
from riskwake.risk.arrays import pack
from riskwake.risk.encoder import encoder
from riskwake.risk.ieprop import IeProp
from riskwake.risk.scorer import RiskModel

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or find_spec("torch")), reason="needs the learn extra"
)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def minilm():
    try:
        encoder(MINILM)
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return MINILM


def test_the_worked_example():
    model = IeProp(
        {"node": -np.ones((1, 1)), "right": -np.ones((1, 1)), "wrong": np.full((1, 1), 2)}
    )
    risks = [model.risks(np.ones(1), np.ones((0, 1)), [])]
    for _ in range(2):
        risks.append(model.risks(np.ones(1), np.ones((1, 1)), risks[-1:]))
    assert np.ravel(risks) == pytest.approx([0.26894, 0.23269, 0.21384], abs=1e-4)


def test_the_recursion_beats_its_ablations_and_is_served_as_trained(run_file):
    from riskwake.learn import ieprop

    def prepared(runs):
        examples = examples_of(list(read_recordings(run_file(*runs))), RiskModel(), FitLog())
        return [(e, [step.local for step in e.assess(RiskModel())]) for e in examples]

    seen, unseen = prepared(many(chain, 200)), prepared(many(chain, 200, seed=1))
    batches = ieprop.batches_of(seen, folds_of((e.task for e, _ in seen), 0, "test"))
    networks = {name: ieprop.train(batches, 0, name) for name in ("ieprop", *ieprop.ABLATIONS)}
    networks["oracle"] = ieprop.train(batches, 0, oracle=True)
    batch = ieprop.batch_of(unseen, {})
    risks = {name: network.predict(batch).mean(1) for name, network in networks.items()}
    quality = {name: auroc(batch.wrong.numpy() > 0, values) for name, values in risks.items()}
    assert min(quality["ieprop"], quality["oracle"]) > max(map(quality.get, ieprop.ABLATIONS))
    assert not np.allclose(risks["ieprop"], risks["oracle"])

    risk = RiskProfile(ieprop=True, inputs=Inputs(seen=("text", "signal:msp"), required=()))
    weights = {"ieprop": pack(networks["ieprop"].export(range(5)))}
    model = RiskModel(Profile(risk=risk, weights=weights))
    served = [step.ieprop for example, _ in unseen for step in example.assess(model)]
    assert served == pytest.approx(risks["ieprop"], abs=1e-4)


def test_an_encoder_sees_meaning_where_words_differ(cli, run_file, minilm):
    def run(reply):
        steps = [{"agent": "u", "kind": "user", "content": "hi"}, {"agent": "a", "content": reply}]
        return {"run_id": reply, "task": "Purchase a car", "steps": steps}

    path = run_file(run("Buying an automobile"), run("Tulips bloom early"))
    cli("fit", path, "--out", "p", "--encoder", minilm)
    by_words, by_meaning = (
        [line["steps"][1]["rupa"] for line in cli("score", path, *profile, "--json").lines]
        for profile in ((), ("--profile", "p"))
    )
    assert math.isclose(*by_words)
    assert by_meaning[0] < by_meaning[1] - 0.3
    assert RiskModel(load_profile(Path("p"))).slow
    assert not RiskModel().slow


def test_ieprop_on_an_encoder(cli, run_file, minilm):
    path = run_file(*without(many(chain, 50), "decisive_step", "success"))
    assert "Fitted IE-Prop" in cli("fit", path, "--out", "p", "--encoder", minilm, "--trees", 0).out
    (line,) = cli("score", run_file(*many(chain, 1)), "--profile", "p", "--json").lines
    assert all(0 < step["ieprop"] < 1 for step in line["steps"])


def test_a_folder_without_a_model_is_named(cli, run_file):
    Path("empty").mkdir()
    result = cli("fit", run_file(*many(chain, 1)), "--out", "p", "--encoder", "empty")
    assert result.code == 1
    assert "cannot load the model" in result.err


def test_a_fine_tuned_scorer_learns_from_the_text(cli, run_file, minilm, monkeypatch):
    def failure(rng, name):
        decisive = rng.randrange(3)
        said = ["I will just guess" if n == decisive else "Checked it" for n in range(3)]
        steps = [{"agent": "a", "content": text} for text in said]
        return {"run_id": name, "success": False, "decisive_step": decisive, "steps": steps}

    monkeypatch.setattr("riskwake.learn.finetune.MAX_EPOCHS", 3)
    out = cli("fit", run_file(*many(failure, 39)), "--out", "p", "--fine-tune", minilm).out
    assert "Fitted the fine-tuned step scorer, on 20 failed runs" in out
    unseen = many(failure, 9, seed=1)
    lines = cli("locate", run_file(*unseen), "--profile", "p", "--json").lines
    assert [line["top"] for line in lines] == [run["decisive_step"] for run in unseen]
    assert lines[0]["guarantee"]["n"] == 19
