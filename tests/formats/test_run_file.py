import gzip
import json
from pathlib import Path

import pytest

from riskwake.formats.files import read_recordings
from riskwake.formats.run_file import encode_run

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
    "unknown fields": f"{LINE}\n{LINE}".replace('"agent"', '"mood": NaN, "agent"').encode(),
    "numbers as strings": f"{LINE}\n{LINE}".replace("0.5", '"0.5"').encode(),
    "nulls": f"{LINE}\n{LINE}".replace('"agent"', '"kind": null, "entropy": "", "agent"').encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(cli, run_file, form):
    Path("saved").write_bytes(SAVED_AS[form])
    assert cli("score", "saved", "--json").lines == cli("score", run_file(RUN, RUN), "--json").lines


def with_steps(*steps):
    filled = [{"agent": "a", "content": "x", **step} for step in steps]
    return json.dumps({"run_id": "bad", "steps": filled})


BAD_LINES = {
    "not JSON": '{"run_id": "cut',
    "should be an object": "7",
    "run_id: is required": '{"steps": []}',
    "steps[0].content: is required": '{"run_id": "r", "steps": [{"agent": "a"}]}',
    "cycle": with_steps({"parents": [1]}, {"parents": [0]}),
    "cycle: 0 → 0": with_steps({"parents": [0]}),
    "unknown parent 7": with_steps({"parents": [7]}),
    "unknown parent -1": with_steps({}, {"parents": [-1]}),
    "comes later": with_steps({"parents": [1]}, {"parents": []}),
    "steps[0].confidence": with_steps({"confidence": 1.5}),
    "finite number": with_steps({"mean_logprob": float("nan")}),
    "steps[0].token_logprobs[1]": with_steps({"token_logprobs": [-1, 2]}),
    "steps[1].acceptance": with_steps({}, {"parents": [0], "acceptance": {"0": -0.1}}),
    "not one of its parents": with_steps({}, {"parents": [], "acceptance": {"0": 1}}),
    "decisive_step 3": '{"run_id": "r", "decisive_step": 3, "steps": []}',
    "the limit is 50,000": with_steps(*[{}] * 50_001),
    "the limit is 4,194,304": with_steps({"content": "x" * 2**22}),
    "nested deeper": "[" * 100_000 + "]",
    "than 64 levels": with_steps({"extra": json.loads("[" * 70 + "]" * 70)}),
    "version 2 is newer": '{"version": 2}',
}


@pytest.mark.parametrize("cause", BAD_LINES)
def test_a_bad_line_is_named_with_its_cause(cli, cause):
    Path("runs.jsonl").write_text(f"{LINE}\n\n{BAD_LINES[cause]}\n{LINE}\n")
    result = cli("score", "runs.jsonl", "--json")
    assert result.code == 1
    assert result.err.startswith("riskwake: runs.jsonl, line 3: ")
    assert cause in result.err
    assert len(result.out.splitlines()) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "holds no runs"),
        (gzip.compress(b"{}" * 99)[:-12], "cut short"),
    ],
)
def test_an_unusable_file_is_named(cli, content, cause):
    if content is not None:
        Path("runs").write_bytes(content)
    result = cli("score", "runs")
    assert (result.code, result.err.startswith("riskwake: runs: ")) == (1, True)
    assert cause in result.err


def test_bad_input_leaves_an_existing_profile_alone(cli, run_file):
    cli("fit", run_file(RUN), "--out", "p")
    before = Path("p/profile.json").read_bytes()
    assert cli("fit", run_file(RUN, {"run_id": "no steps"}), "--out", "p").code == 1
    assert Path("p/profile.json").read_bytes() == before


def test_half_an_emoji_and_an_empty_run_are_fine(cli, run_file):
    cut = {"run_id": "r", "steps": [{"agent": "a", "content": "cut \ud83d"}]}
    lines = cli("score", run_file(cut, {"run_id": "e", "steps": []}), "--json").lines
    assert [line["risk"] for line in lines] == [pytest.approx(0.02), None]


def test_writing_a_run_and_reading_it_back_changes_nothing(run_file):
    (recording,) = read_recordings(run_file(RUN))
    Path("again").write_text(encode_run(recording))
    assert list(read_recordings(Path("again"))) == [recording]
