"""Real apps under real instrumentations, read by the server, the CLI and the span processor."""

import os
import random
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest
from mangling import mangled
from traffic import serving

from riskwake.engine.graph import assess
from riskwake.formats.files import read_recordings
from riskwake.formats.otlp import protobuf
from riskwake.formats.span_file import recordings_of
from riskwake.model.errors import InputError
from riskwake.risk.scorer import RiskModel

SUPPORT = Path(__file__).parents[1] / "support"
OPENLLMETRY = "opentelemetry-instrumentation-langchain"
INSTRUMENTATIONS = ["openinference", "openllmetry", "autogen"]


@pytest.fixture(scope="module", params=INSTRUMENTATIONS)
def recorded(request, tmp_path_factory):
    """The instrumentation's name, its folder, and the runs that the server made of it."""
    if request.param == "openllmetry" and version(OPENLLMETRY).startswith("0.4"):
        pytest.skip("the OpenLLMetry that fits our lowest OpenTelemetry records no replies here")
    folder = tmp_path_factory.mktemp(request.param)
    paths = os.pathsep.join([str(SUPPORT), os.environ.get("PYTHONPATH", "")])
    with serving(store=f"sqlite:///{folder}/server.db") as server:
        subprocess.run(
            [sys.executable, SUPPORT / "instrumented.py", request.param, "spans.pb", server.url],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": paths, "RISKWAKE_STORE": "local.db"},
            check=True,
        )
        return request.param, folder, [server.run(run["run_id"]) for run in server.runs()]


def test_messages_are_steps_and_wrappers_are_not(recorded):
    name, folder, _ = recorded
    (recording,) = read_recordings(folder / "spans.pb")
    steps = recording.steps
    assert (recording.run.app, recording.run.task) == ("widgets", "What do three widgets cost?")
    said = [(step.agent, step.content, step.error) for step in steps]
    assert said[:2] + sorted(said[2:4]) + said[4:] == [
        ("planner", "Look up price and stock.", None),
        ("researcher", "", None),
        ("get_price", "4 EUR", None),
        ("get_stock", "inventory is down", "RuntimeError"),
        ("researcher", "They are 4 each.", None),
        ("writer", "12, and plenty are left.", None),
    ]
    assert [step.answers.arguments for step in steps[2:4]] == [{"item": "widget"}] * 2
    scores = assess(RiskModel(), None, steps)
    assert [each.parents for each in scores[:5]] == [(), (0,), (1,), (1,), (1, 2, 3)]
    assert scores[5].signal == ("prior" if name == "autogen" else "msp")


@pytest.mark.parametrize("recorded", INSTRUMENTATIONS[:2], indirect=True, scope="module")
def test_a_pause_is_no_error_and_a_name_with_agent_in_it_hides_no_step(recorded):
    (recording,) = read_recordings(recorded[1] / "handover.pb")
    assert [(s.kind, s.agent, s.content, s.error) for s in recording.steps] == [
        ("tool", "Manuals", "Widgets are 4 each.", None),
        ("tool", "ask_agent", "Go ahead.", None),
        ("agent", "triage", "Look up price and stock.", None),
    ]
    assert recording.steps[0].answers.arguments == "widget price"


def test_all_three_hosts_give_the_same_numbers(recorded, cli):
    _, folder, (served,) = recorded
    (scored,) = cli("score", folder / "spans.pb", "--json").lines
    (shown,) = cli("show", scored["run_id"], "--store", folder / "local.db", "--json").lines
    assert scored.items() <= served.items()
    assert scored.items() <= shown.items()


def test_no_mangling_of_real_spans_breaks_the_reader(recorded):
    spans, rng = protobuf.decode((recorded[1] / "spans.pb").read_bytes()), random.Random(0)

    def mangle(span):
        attributes = span.attributes
        for _ in range(rng.randrange(4)):
            attributes = changed if isinstance(changed := mangled(attributes, rng), dict) else {}
        other = rng.choice(spans)
        rewired = {"parent_id": other.id, "links": [(other.trace_id, other.id)], "error": "e"}
        return replace(span, attributes=attributes, **rewired if rng.random() < 0.1 else {})

    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        try:
            recordings = recordings_of(map(mangle, spans))
        except InputError as error:
            assert "nothing to score" in str(error)  # noqa: PT017
            continue
        for recording in recordings:
            assert len(assess(RiskModel(), None, recording.steps)) == len(recording.steps)
