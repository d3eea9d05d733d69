import gzip
import json
from pathlib import Path

import pytest
from made_up_runs import chain, many

from riskwake.engine.graph import assess
from riskwake.formats.files import read_recordings
from riskwake.risk.scorer import RiskModel
from riskwake.store.location import store_url
from riskwake.store.store import Store


def call(id_, name, arguments):
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Zürich?"}, {"type": "image_url"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [call("1", "weather", '{"city": "Zürich"}'), call("2", "time", "{oops")],
    },
    {"role": "tool", "tool_call_id": "2", "content": "noon"},
    {"role": "tool", "tool_call_id": "1", "content": "rain"},
    {
        "role": "assistant",
        "content": "Wet.",
        "logprobs": {"content": [{"token": "Wet.", "logprob": -1}]},
    },
]


@pytest.fixture
def imported(cli, run_file):
    return lambda *documents: cli("import", run_file(*documents, name="foreign.json")).lines


def test_chat_messages(imported):
    (run,) = imported(CHAT)
    user, calls, time, weather, answer = run["steps"]
    assert (run["task"], run["success"], user["kind"]) == ("Zürich?\n[image_url]", None, "user")
    assert [call["arguments"] for call in calls["tool_calls"]] == [{"city": "Zürich"}, "{oops"]
    assert (time["agent"], weather["agent"], weather["parents"]) == ("time", "weather", [1])
    assert answer["token_logprobs"] == [-1]
    assert imported({"messages": CHAT}) == imported([CHAT]) == imported(*CHAT) == [run]


def test_a_text_part_with_no_text_is_empty(imported):
    (run,) = imported([{"role": "user", "content": [{"type": "text", "text": None}]}])
    assert run["steps"][0]["content"] == ""


def test_the_rest_of_the_chat_format(imported):
    token = {"token": "Hi", "logprob": -1, "top_logprobs": [{"logprob": -1}, {"logprob": "-2"}]}
    custom = {"id": 5, "type": "custom", "custom": {"name": "shell", "input": "ls"}}
    listing = [{"type": "file", "name": "a.txt"}]
    (run,) = imported(
        [
            {"role": "assistant", "content": [], "tool_calls": [custom]},
            {"role": "tool", "tool_call_id": 5, "content": listing, "error": "false"},
            {"role": "assistant", "content": "Hi", "logprobs": {"content": [token]}},
            {"role": "assistant", "function_call": {"name": "old", "arguments": "{}"}},
        ]
    )
    asks, result, answer, legacy = run["steps"]
    assert (asks["content"], asks["tool_calls"]) == ("", [result["answers"]])
    assert result["answers"] == {"name": "shell", "arguments": "ls", "id": "5"}
    assert (json.loads(result["content"]), result.get("error")) == (listing, None)
    assert answer["top_logprobs"] == [[-1, -2]]
    assert legacy["tool_calls"] == [{"name": "old", "arguments": {}}]


def test_tau_bench_results(imported):
    results = [{"task_id": (6, 6.0)[n], "trial": n, "reward": n, "traj": CHAT} for n in (0, 1)]
    other_domain = {**results[0], "traj": [{"role": "system", "content": "Sell."}, *CHAT[1:]]}
    runs = imported([*results, other_domain])
    assert [run["success"] for run in runs] == [False, True, False]
    assert len({run["run_id"] for run in runs}) == 3
    assert runs[0]["task_id"] == runs[1]["task_id"] != runs[2]["task_id"]


def test_tau2_results(imported):
    messages = [
        {"role": "user", "content": "No signal."},
        {"role": "user", "tool_calls": [{"id": "c", "name": "reboot", "arguments": {}}]},
        {"role": "tool", "id": "c", "content": "no battery", "error": True},
    ]
    info = {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": "telecom"}}
    simulation = {"id": "s", "task_id": "7", "reward_info": {"reward": 0.5}, "messages": messages}
    (run,) = imported({"info": info, "simulations": [simulation]})
    assert (run["task_id"], run["system"], run["success"]) == (
        "tau2/telecom/7",
        "tau2-telecom/m",
        False,
    )
    assert (run["steps"][2]["agent"], run["steps"][2]["error"]) == ("reboot", "error")


def test_who_and_when_logs(imported):
    history = [
        {"role": "human", "content": "How many?"},
        {"role": "Orchestrator (-> WebSurfer)", "content": "Look it up."},
        {"role": "user", "name": "Computer_terminal", "content": "exitcode: 1"},
    ]
    log = {"question": "How many?", "ground_truth": "gold", "mistake_step": "1", "history": history}
    (run,) = imported(log)
    speakers = [(step["agent"], step.get("kind", "agent")) for step in run["steps"]]
    assert speakers == [("human", "user"), ("Orchestrator", "agent"), ("Computer_terminal", "tool")]
    assert (run["decisive_step"], run["success"]) == (1, False)
    assert "gold" not in json.dumps(run)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"what": 1}, "is an object with the keys 'what', of no kind that riskwake reads"),
        ([], "holds no runs"),
        ({"task_id": 1, "traj": [{"content": "x"}]}, "`traj` should be a list of messages"),
        ({"data": [{"traceId": "t", "name": "tone", "dataType": "NUMERIC"}]}, "with --scores"),
        ({"choices": [{"message": CHAT[-1]}]}, "a model's reply alone; log the request's"),
        ({"id": "r", "run_type": "chain"}, "All are roots: export their child runs"),
        ({"id": "r", "run_type": "llm", "parent_run_id": "p"}, "no `trace_id`; export that"),
        ({"id": "r", "run_type": "llm", "start_time": "1/2/26"}, "the time '1/2/26' should be"),
        ({"history": [], "mistake_step": 3}, "decisive_step 3"),
    ],
)
def test_a_bad_file_is_named_and_the_old_output_stays(cli, run_file, document, message):
    Path("out.jsonl").write_text("old")
    good, bad = run_file(CHAT, name="good.json"), run_file(document, name="bad.json")
    result = cli("import", good, bad, "--out", "out.jsonl")
    assert result.code == 1
    assert "bad.json" in result.err
    assert message in result.err
    assert Path("out.jsonl").read_text() == "old"


def test_exported_runs_score_as_the_stored_ones_did(cli, run_file):
    path = run_file(*many(chain, 6, app="sums"), *many(chain, 2, seed=1, app="other"))
    store = Store(store_url("runs.db"))
    for number, recording in enumerate(read_recordings(path)):
        run, steps = recording.run.replace(started_ns=number + 1), recording.steps
        pairs = zip(steps, assess(RiskModel(), run.task, steps), strict=True)
        labels = [(run.id, label) for label in recording.labels]
        store.write([run], [(run.id, *pair) for pair in pairs], labels)
    store.close()

    assert cli("export", "--store", "runs.db", "--out", "all.jsonl.gz").code == 0
    assert gzip.decompress(Path("all.jsonl.gz").read_bytes()).count(b"\n") == 8
    assert cli("score", "all.jsonl.gz", "--json").lines == cli("score", path, "--json").lines
    failed = cli("export", "--store", "runs.db", "--app", "sums", "--failed").lines
    expected = {r["run_id"]: r["decisive_step"] for r in many(chain, 6) if not r["success"]}
    assert {run["run_id"]: run["decisive_step"] for run in failed} == expected != {}
    assert "no run of the app typo" in cli("export", "--store", "runs.db", "--app", "typo").err
