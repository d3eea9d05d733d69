import gzip
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from riskwake.engine.graph import assess
from riskwake.formats.files import read_recordings
from riskwake.formats.run_file import encode_run
from riskwake.model.label import Label, Origin
from riskwake.model.recording import Recording
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Edge, Step
from riskwake.risk.scorer import RiskModel

RUN = {
    "run_id": "café",
    "task": "Add them",
    "success": False,
    "decisive_step": 1,
    "steps": [
        {"agent": "a", "content": "3", "confidence": 0.5, "tool_calls": [{"name": "add"}]},
        {"agent": "b", "content": "5", "parents": [0], "acceptance": {"0": 0.5}, "correct": False},
    ],
}
LINE = json.dumps(RUN, ensure_ascii=False)
SAVED_AS = {
    "bom and crlf": f"\ufeff{LINE}\r\n{LINE}\r\n".encode(),
    "blank lines": f"\n{LINE}\n  \n{LINE}".encode(),
    "old mac": f"{LINE}\r{LINE}\r".encode(),
    "joined with cat": f"\ufeff{LINE}\n\ufeff{LINE}\n".encode(),
    "utf-16": f"{LINE}\r\n{LINE}".encode("utf-16"),
    "ansi": f"{LINE}\r\n{LINE}".encode("cp1252"),
    "gzip": gzip.compress(f"{LINE}\n{LINE}".encode()),
    "array": json.dumps([RUN, RUN]).encode(),
    "indented array": json.dumps([RUN, RUN], indent=2).encode(),
    "indented": (json.dumps(RUN, indent=2) + "\n").encode() * 2,
    "gzip members": gzip.compress(f"\ufeff{LINE}\n".encode()) * 2,
    "joined with no line end": f"\ufeff{LINE}".encode() * 2,
    "indented and joined": f"\ufeff{json.dumps(RUN, indent=2)}\r\n".encode() * 2 + b"\x1a",
    "a line, then indented": f"{LINE}\n{json.dumps(RUN, indent=2)}".encode(),
    "unknown fields": f"{LINE}\n{LINE}".replace('"agent"', '"mood": NaN, "agent"').encode(),
    "numbers as strings": f"{LINE}\n{LINE}".replace("0.5", '"0.5"').encode(),
    "nulls": f"{LINE}\n{LINE}".replace('"agent"', '"kind": null, "entropy": "", "agent"').encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(cli, run_file, form):
    Path("saved").write_bytes(SAVED_AS[form])
    assert cli("score", "saved", "--json").lines == cli("score", run_file(RUN, RUN), "--json").lines
    assert list(read_recordings(Path("saved"))) == list(read_recordings(run_file(RUN, RUN)))


def test_a_guessed_encoding_is_said(caplog):
    Path("saved").write_bytes(LINE.encode("cp1252"))
    list(read_recordings(Path("saved")))
    assert caplog.messages == ["saved: is not UTF-8, and was read as Windows-1252"]


def test_repeated_ids_are_kept_and_said(run_file, caplog):
    path = run_file(RUN)
    assert len(list(read_recordings(path, path))) == 2
    assert "such as 'café'" in caplog.text


CALL = {"name": "add", "arguments": {"a": 1}, "id": "7"}
SAME = [
    ({"error": None}, [{"error": no} for no in (False, "false", "False", 0, 0.0, "0", {}, "None")]),
    ({"error": True}, [{"error": yes} for yes in ("true", "TRUE", 1, "1")]),
    ({"id": "7", "agent": "3"}, [{"id": 7, "agent": 3}, {"id": 7.0, "agent": 3.0}]),
    ({"parents": [0]}, [{"parents": [0.0]}, {"parents": ["0"]}]),
    ({"parents": []}, [{"parents": [], "acceptance": {"0": None, "5": None}}]),
    ({"content": "é\nb"}, [{"content": [{"type": "text", "text": text} for text in "éb"]}]),
    ({"content": '[{"type": "é"}]'}, [{"content": [{"type": "é"}]}]),
    (
        {"tool_calls": [CALL]},
        [
            {"tool_calls": [CALL | {"id": 7}]},
            {"tool_calls": [{"id": "7", "function": {"name": "add", "arguments": '{"a": 1}'}}]},
            {"tool_calls": [{"id": "7", "name": "add", "args": {"a": 1}}]},
        ],
    ),
]


@pytest.mark.parametrize(("clean", "others"), SAME)
def test_a_step_spelled_another_way_is_the_same_step(clean, others):
    def read(step):
        Path("run").write_text(with_steps({}, step))
        return list(read_recordings(Path("run")))

    assert [read(other) for other in others] == [read(clean)] * len(others)


def test_a_run_spelled_another_way_is_the_same_run(run_file):
    loose = {"version": "1", "task_id": 7.0, "decisive_step": 1.0, "success": "False", "batches": 2}
    (clean, other) = read_recordings(run_file(RUN | {"task_id": "7"}, RUN | loose))
    assert clean == other == next(read_recordings(run_file(RUN | loose)))


def with_steps(*steps):
    filled = [{"agent": "a", "content": "x", **step} for step in steps]
    return json.dumps({"run_id": "bad", "steps": filled})


BAD_LINES = {
    "not JSON": '{"run_id": "cut',
    "should be an object": "[7]",
    "not a JSON object": "7",
    "run_id: is required": '{"steps": []}',
    "steps[0].content: is required": '{"run_id": "r", "steps": [{"agent": "a"}]}',
    "cycle": with_steps({"parents": [1]}, {"parents": [0]}),
    "cycle: 0 → 0": with_steps({"parents": [0]}),
    "unknown parent 7": with_steps({"parents": [7]}),
    "unknown parent -1": with_steps({}, {"parents": [-1]}),
    "comes later": with_steps({"parents": [1]}, {"parents": []}),
    "steps[0].confidence": with_steps({"confidence": 1.5}),
    "mean_logprob: is not a finite number": with_steps({"mean_logprob": float("nan")}),
    "steps[0].token_logprobs[1]": with_steps({"token_logprobs": [-1, 2]}),
    "steps[1].acceptance": with_steps({}, {"parents": [0], "acceptance": {"0": -0.1}}),
    "not one of its parents": with_steps({}, {"parents": [], "acceptance": {"0": 1}}),
    "decisive_step 3": '{"run_id": "r", "decisive_step": 3, "steps": []}',
    "the limit is 50,000": with_steps(*[{}] * 50_001),
    "the limit is 4,194,304": with_steps({"content": "x" * 2**22}),
    "nested deeper": "[" * 100_000 + "]",
    "than 64 levels": with_steps({"extra": json.loads("[" * 70 + "]" * 70)}),
    "version 2 is newer": '{"version": 2}',
    "version 3 is newer": '{"version": "3", "run_id": "r", "steps": []}',
    "cut short": LINE[:-1],
    "task_id: is not a finite": json.dumps(RUN | {"task_id": float("nan")}),
    "steps[0].content: is not a finite": with_steps({"content": float("nan")}),
}


@pytest.mark.parametrize("cause", BAD_LINES)
def test_a_bad_line_is_named_with_its_cause(cli, cause):
    Path("runs.jsonl").write_text(f"{LINE}\n\n{BAD_LINES[cause]}\n{LINE}\n")
    result = cli("score", "runs.jsonl", "--json")
    assert result.code == 1
    assert result.err.startswith(
        ("riskwake: runs.jsonl, line 3: ", "riskwake: runs.jsonl, line 3, item")
    )
    assert cause in result.err
    assert len(result.out.splitlines()) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "holds no runs"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-12], "cut short"),
        (b'"run_id","agent"\r\n"r","a"', """it begins '"run_id","agent"'"""),
        (b"PK\x03\x04\x14", "a zip archive or an Excel workbook"),
        (b"SQLite format 3\0", "riskwake export"),
        (b"\0\0\0\x09\x28\xb5\x2f\xfd\0", "zstd"),
        (b'{"run_id": {"0": "r"}, "steps": {"0": []}}', 'orient="records"'),
    ],
)
def test_an_unusable_file_is_named(cli, content, cause):
    if content is not None:
        Path("runs").write_bytes(content)
    result = cli("score", "runs")
    assert (result.code, result.err.startswith("riskwake: runs")) == (1, True)
    assert cause in result.err


def test_a_folder_or_a_pattern_that_matched_nothing_is_named(cli):
    Path("runs").mkdir()
    assert "runs: is a folder" in cli("score", "runs").err
    assert "no file matches" in cli("score", "runs/*.jsonl").err


def test_bad_input_leaves_an_existing_profile_alone(cli, run_file):
    cli("fit", run_file(RUN), "--out", "p")
    before = Path("p/profile.json").read_bytes()
    assert cli("fit", run_file(RUN, {"run_id": "no steps"}), "--out", "p").code == 1
    assert Path("p/profile.json").read_bytes() == before


def test_half_an_emoji_and_an_empty_run_are_fine(cli, run_file):
    cut = {"run_id": "r", "steps": [{"agent": "a", "content": "cut \ud83d"}]}
    lines = cli("score", run_file(cut, {"run_id": "e", "steps": []}), "--json").lines
    assert [line["risk"] for line in lines] == [pytest.approx(0.1, abs=0.1), None]


def test_writing_a_run_and_reading_it_back_changes_nothing(run_file):
    (recording,) = read_recordings(run_file(RUN))
    assert written_and_read(recording) == recording


def written_and_read(recording):
    # PowerShell's `>` decodes a program's output by the console's code page, and saves UTF-16.
    Path("again").write_text(encode_run(recording).encode().decode("cp437"), encoding="utf-16")
    (again,) = read_recordings(Path("again"))
    return again


LABELS = st.builds(
    Label,
    step_id=st.sampled_from("01"),
    origin=st.sampled_from(["person", "replay", "model"]),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(labels=st.lists(LABELS, max_size=6))
def test_labels_of_every_origin_are_written(run_file, labels):
    def meaning(recording):
        verdicts = [label for label in recording.labels if label.says != "decisive"]
        return (
            [recording.decisive(origin) for origin in get_args(Origin)],
            {(label.step_id, label.origin): label.says for label in verdicts},
            {label.step_id: label.says for label in verdicts},
        )

    recording = replace(next(read_recordings(run_file(RUN))), labels=tuple(labels))
    assert meaning(written_and_read(recording)) == meaning(recording)


def test_whatever_a_store_may_hold_is_written_so_that_it_reads():
    def edge(parent, acceptance=None):
        return Edge(parent=parent, acceptance=acceptance)

    long = "start " + "語" * 2**21 + " end"
    steps = (
        Step(id="a", order=0, agent="a", content=long, edges=[edge("a"), edge("b")]),
        Step(id="b", order=1, agent="b", content="x", edges=[edge("a", 0.2), edge("a", 0.9)]),
    )
    again = written_and_read(Recording(Run(id="r"), steps))
    assert assess(RiskModel(), None, again.steps) == assess(RiskModel(), None, steps)
    assert (again.steps[0].content[:5], again.steps[0].content[-3:]) == ("start", "end")


def test_all_that_is_known_of_a_run_survives_the_file(run_file):
    known = {
        "conversation_id": "thread",
        "external_ids": ["abc"],
        "metadata": {"release": "b"},
        "agents": [{"agent": "a", "instructions": "Be brief.", "tools": [{"name": "t"}]}],
        "success": False,
        "outcome": {"success": False, "source": "review", "reason": "No.", "score": 0.25},
        "review": {"failure": 0.75, "failed": True, "suspects": [{"step": 0, "probability": 1}]},
    }
    run = {"run_id": "r", "steps": [{"agent": "a", "content": "x"}], **known}
    (recording,) = read_recordings(run_file(run))
    assert json.loads(encode_run(recording)).items() >= known.items()

    (edited,) = read_recordings(run_file(run | {"success": True}))
    assert edited.run.outcome == Outcome(success=True, source="file")


def test_fields_that_an_earlier_release_ignored_may_mean_something_else(run_file):
    theirs = {
        "agents": ["a", "b"],
        "outcome": "won",
        "review": math.nan,
        "metadata": {"n": {"k": 1}},
    }
    run = {"run_id": "r", "steps": [{"agent": "a", "content": "x", "sourced": "web"}], **theirs}
    (recording,) = read_recordings(run_file(run))
    assert (recording.run.agents, recording.run.outcome, recording.review) == ((), None, None)
    assert recording.run.metadata == {"n": '{"k": 1}'}
