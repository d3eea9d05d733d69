"""What real SDKs and servers made of one small run. recordings/record.py says how."""

import json
import os
import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from mangling import mangled
from recorded import FOLDER, assert_is_the_run, documents, spans_of
from traffic import serving

from riskwake.formats.dialects.observation import Observation
from riskwake.formats.dialects.values import mapping
from riskwake.formats.files import read_recordings
from riskwake.formats.span_file import readings, recordings_of
from riskwake.model.errors import InputError

ALL = sorted(path.name.removesuffix(".gz") for path in FOLDER.glob("*.gz"))
EXPORTS = [name for name in ALL if "export" in name or "phoenix" in name]
ONLY_THE_ANSWER = "crewai-openllmetry.jsonl"  # which traces no model and no tool


@pytest.mark.parametrize("name", [name for name in ALL if name != ONLY_THE_ANSWER])
def test_the_run_is_read_whole_and_without_a_warning(name, caplog):
    (recording,) = read_recordings(FOLDER / f"{name}.gz")
    assert_is_the_run(recording)
    (agent,) = recording.run.agents
    assert agent.agent == recording.steps[0].agent
    assert agent.agent == "clerk" or "plain" in name
    assert "You are a clerk. Look things up." in agent.instructions
    tools = [(tool.name, tool.description) for tool in agent.tools]
    assert tools == [("stock", "Counts an item."), ("price", "Prices an item.")] or "logs" in name
    assert (recording.success, caplog.messages) == (None, [])


def test_a_crew_that_shows_only_its_answer():
    (recording,) = read_recordings(FOLDER / f"{ONLY_THE_ANSWER}.gz")
    assert [(s.agent, s.content) for s in recording.steps] == [
        ("clerk", "There are 17 lamps left.")
    ]
    assert recording.run.task == "How many lamps are left?"


@pytest.mark.parametrize("name", ["langsmith", "langfuse", "mlflow", "two-instrumentors"])
def test_the_thread_and_the_apps_own_metadata_are_kept(name):
    (recording,) = read_recordings(FOLDER / f"{name}.jsonl.gz")
    assert recording.run.conversation_id == "t1"
    assert recording.run.metadata == {"service.version": "2.1", "release": "b"}


def test_the_server_makes_the_same_of_them_in_any_order(tmp_path, cli):
    with serving(store=f"sqlite:///{tmp_path}/runs.db") as server:
        for name in ("logs.jsonl", "two-instrumentors.jsonl"):
            requests = documents(name)
            random.Random(0).shuffle(requests)
            for request in requests * 2:
                path = "/v1/logs" if "resourceLogs" in request else "/v1/traces"
                assert server.post(path, json=request).json() == {}
            (scored,) = cli("score", FOLDER / f"{name}.gz", "--json").lines
            assert scored.items() <= server.run(scored["run_id"]).items()
    for exported in cli("export", "--store", tmp_path / "runs.db").lines:
        assert "You are a clerk." in exported["agents"][0]["instructions"]


def test_instructions_are_stored_once_a_run(tmp_path):
    with serving(store=f"sqlite:///{tmp_path}/runs.db") as server:
        server.send_spans(spans_of("vercel.jsonl")).raise_for_status()
    with closing(sqlite3.connect(tmp_path / "runs.db")) as store:
        bodies = store.execute("SELECT body FROM spans").fetchall()
    assert str(bodies).count("You are a clerk.") == 1


def test_a_second_tracers_calls_in_traces_of_their_own_are_no_runs():
    spans = [span for span in spans_of("two-instrumentors.jsonl") if span.name != "request"]
    for span in spans:
        if span.name in ("ChatCompletion", "clerk"):
            span.parent_id, span.trace_id = (
                "",
                span.trace_id if span.name == "clerk" else span.id * 2,
            )
    (recording,) = recordings_of(spans)
    assert_is_the_run(recording)


def test_results_come_from_the_next_prompt_where_tools_have_no_spans():
    spans = [span for span in spans_of("mlflow-plain.jsonl") if span.name not in ("stock", "price")]
    (recording,) = recordings_of(spans)
    assert [(step.agent, step.content, len(step.edges)) for step in recording.steps[1:]] == [
        ("stock", "17 lamps are left", 1),
        ("price", "the price list is down", 1),
        ("clerk", "There are 17 lamps left.", 3),
    ]


@pytest.mark.parametrize("name", [name for name in ALL if name.endswith(".jsonl")])
def test_a_mangled_recording_is_read_or_refused(name):
    rng, records = random.Random(0), documents(name)
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60)) // 20):
        with suppress(InputError):
            if name in EXPORTS:
                Path("mangled").write_text(json.dumps([mangled(each, rng) for each in records]))
                list(read_recordings(Path("mangled")))
            else:
                spans = spans_of(name)
                for span in spans:
                    span.attributes = mapping(mangled(span.attributes, rng))
                    span.events = [(kind, mapping(mangled(e, rng))) for kind, e in span.events]
                for reading in readings(spans):  # which nothing validates before it is stored
                    if isinstance(reading, Observation):
                        assert Observation.from_json(reading.to_json()) == reading
                recordings_of(spans)
