"""`riskwake import` with scores, and into the store."""

import json
from pathlib import Path

import pytest
from traffic import team_run

from riskwake.formats.otlp import protobuf

UUID = "0a1b2c3d-0000-4000-8000-00000000000f"
RUNS = [
    {"run_id": "7", "steps": [{"agent": "a", "content": "x"}]},
    {"run_id": "b", "external_ids": [UUID.replace("-", "")], "steps": []},
    {"run_id": "c", "conversation_id": "thread", "steps": []},
    {"run_id": "d", "conversation_id": "thread", "steps": []},
]


@pytest.fixture
def joined(cli, run_file):
    def join(scores, *rules):
        Path("scores").write_bytes(scores if isinstance(scores, bytes) else scores.encode())
        options = [word for rule in rules for word in ("--failed-if", rule)]
        return cli("import", run_file(*RUNS), "--scores", "scores", *options)

    return join


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


SAME_SCORES = {
    "wide": f"run_id,tone\n7,0.25\n{UUID},1\nnobody,0\n",
    "a spreadsheet's": (
        f"Scores\r\n\r\n Run ID ;Tone\r\n7;0,25\r\n;\r\n{UUID.upper()};1\r\nnobody;0\r\nc;N/A"
    ).encode("utf-16"),
    "with pandas' index": f"\trun_id\ttone\n0\t7\t.25\n1\t{UUID}\t1\n2\tnobody\t0\n",
    "as lists": f'id,name,tone\n7,chat,"[1,0.25]"\n{UUID},chat,[1]\nnobody,chat,[0]\n',
    "long": lines(
        *(
            {"id": "s", "traceId": key, "sessionId": "thread", "name": "tone", "value": value}
            for key, value in [(7.0, 0.25), (UUID, 1), ("nobody", 0)]
        ),
        {"traceId": "c", "name": "cost", "value": 0},
    ),
    "inside an export": lines(
        {"trace": {"id": "7", "scores": [{"name": "tone", "value": 0.25, "traceId": None}]}},
        {"id": UUID, "session_id": "project", "feedback_stats": {"tone": {"n": 1, "avg": 1}}},
        {"data": [{"span_id": "nobody", "name": "tone", "result": {"score": 0, "label": "rude"}}]},
    ),
}


@pytest.mark.parametrize("form", SAME_SCORES)
def test_scores_become_outcomes_and_the_matches_are_counted(joined, form):
    result = joined(SAME_SCORES[form], "tone < 0.5")
    assert [run["success"] for run in result.lines] == [False, True, None, None]
    assert result.lines[0]["outcome"] == (
        {"success": False, "source": "file", "reason": "tone is 0.25", "score": 0.25}
    )
    assert "2 of 3 rows of scores matched. Runs that failed: 1. Runs that passed: 1." in result.err
    assert "No run has the id 'nobody'" in result.err


def test_any_failure_counts_and_a_runs_own_rows_come_before_its_threads(joined):
    scores = "run_id,thread_id,mood,toxic\n7,,Good,0\n7,,good,0.9\n,thread,bad,\nd,,good,\n"
    result = joined(scores, "mood = bad", "toxic >= 0.9")
    assert [run["success"] for run in result.lines] == [False, None, False, True]


def test_a_success_column_needs_no_rule(joined):
    result = joined("id\tsuccess\n7\tFALSE\nb\tyes\n")
    assert [run["success"] for run in result.lines] == [False, True, None, None]


@pytest.mark.parametrize(
    ("scores", "rules", "cause"),
    [
        ("run_id,tone\n7,1", [], "say what counts as a failure, as in --failed-if"),
        ("run_id,tone\n7,1", ["tune < 1"], "no row has the score 'tune'; it has 'run_id', 'tone'"),
        ("run_id,tone\n7,1", ["tone"], "should be like"),
        ("run_id,tone\n7,1", ["tone < low"], "no number"),
        ("run_id,tone\n7,1\nb,high", ["tone < 1"], "line 3: tone is 'high', and --failed-if needs"),
        ('run_id,tone\n7,"1,234"', ["tone < 1"], "tone is '1,234'"),
        ("run_id,tone\n7,0,5", ["tone < 1"], "line 2: has 3 cells, and the header 2"),
        ("who,tone\n7,1", ["tone < 1"], "needs a header with `run_id`"),
    ],
)
def test_scores_that_cannot_be_used_are_refused(joined, scores, rules, cause):
    result = joined(scores, *rules)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err


def test_importing_twice_changes_nothing_and_scores_can_follow(cli):
    failed, other = team_run(error="no"), team_run()
    Path("spans").write_bytes(protobuf.encode(failed.spans + other.spans))
    into = ["--store", "runs.db", "--app", "sums"]
    assert "added to" in (first := cli("import", "spans", "spans", *into)).err
    before = cli("export", "--store", "runs.db").out
    assert (first.out, before) == ("", cli("import", "spans", "--app", "sums").out)
    assert ": 0. There already: 2." in cli("import", "spans", *into).err
    assert cli("export", "--store", "runs.db").out == before
    assert "researcher" in cli("show", failed.id, "--store", "runs.db").out

    Path("scores").write_text(f"trace_id,success\n{other.id},false\n")
    assert "new outcome: 1" in cli("import", "--scores", "scores", *into).err
    assert "new outcome" not in cli("import", "spans", "--scores", "scores", *into).err
    assert len(cli("export", "--store", "runs.db", "--failed").lines) == 2


def test_another_run_of_a_stored_id_is_not_lost_in_silence(cli, run_file):
    assert cli("import", run_file(RUNS[0]), "--store", "runs.db").code == 0
    other = RUNS[0] | {"steps": [{"agent": "a", "content": "y"}]}
    result = cli("import", run_file(other), "--store", "runs.db")
    assert (result.code, "left out 1 of the runs" in result.err) == (1, True)
