"""`riskwake review`, and what `fit`, `locate` and `evaluate` make of its reviews."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from chat_endpoint import blame_173, verdict
from made_up_runs import chain, many, support, without

import riskwake
from riskwake.formats.files import read_recordings
from riskwake.learn.reviews import taught
from riskwake.store.location import store_url
from riskwake.store.store import Store


def run(run_id, total, **fields):
    steps = [
        {"agent": "a", "content": f"I add for {run_id}."},
        {"agent": "b", "content": str(total)},
    ]
    return {"run_id": run_id, "task": "Add.", "steps": steps, **fields}


@pytest.fixture
def asking(endpoint):
    return ["--judge-url", endpoint.url, "--judge-model", "m"]


def test_one_request_a_run_after_an_estimate_and_none_the_second_time(
    cli, run_file, endpoint, asking, monkeypatch
):
    path = run_file(run("bad", 173, success=False, decisive_step=1), run("good", 73))
    monkeypatch.setenv("RISKWAKE_PRICES", "m=0/1000")
    estimate = cli("review", path, *asking, "--dry-run").err
    assert ("2 runs to review: about" in estimate, "up to $1.40" in estimate) == (True, True)
    assert not endpoint.requests
    bad, good = cli("review", path, *asking, "--json").lines
    assert bad == {"run_id": "bad", **json.loads(verdict(0.95, 1)), "failed": True, "tokens": 500}
    assert (good["failed"], good["kind"]) == (False, None)
    assert "reported_problem" not in endpoint.requests[0]["messages"][1]["content"]
    again = cli("review", path, *asking)
    assert "bad: failed at step 1" in again.out
    assert ("2 already answered" in again.err, len(endpoint.requests)) == (True, 2)


def test_it_stops_at_its_budget_and_resumes(cli, run_file, endpoint, asking):
    path = run_file(*(run(str(n), n) for n in range(4)))
    options = [*asking, "--judge-concurrency", 1, "--out", "done.jsonl"]
    stopped = cli("review", path, *options, "--judge-token-budget", 2500)
    assert (stopped.code, len(endpoint.requests)) == (1, 2)
    assert "budget of 2,500 tokens is spent" in stopped.err
    assert sum(bool(each.review) for each in read_recordings(Path("done.jsonl"))) == 2
    assert (cli("review", path, *options).code, len(endpoint.requests)) == (0, 4)


def test_it_gives_up_on_an_endpoint_that_refuses_everything(cli, run_file, endpoint, asking):
    endpoint.refuse = lambda _: (401, {}, "Wrong key")
    result = cli("review", run_file(*(run(str(n), n) for n in range(50))), *asking)
    assert (result.code, len(endpoint.requests) < 10) == (1, True)
    assert "401 Unauthorized: Wrong key" in result.err


def test_an_endpoint_without_structured_output_is_asked_without(cli, run_file, endpoint, asking):
    endpoint.refuse = lambda request: "response_format" in request and (400, {}, "Unknown field")
    assert cli("review", run_file(run("bad", 173)), *asking, "--json").lines[0]["failed"]
    assert endpoint.requests[-1]["temperature"] == 0


def test_a_model_that_reasons_past_the_limit_gets_a_higher_one(cli, run_file, endpoint, asking):
    endpoint.finish_reason = "length"
    endpoint.reply = lambda request: verdict(0) if request["max_tokens"] > 1000 else "<think>Hm"
    path = run_file(run("one", 1), run("two", 2))
    lines = cli("review", path, *asking, "--judge-concurrency", 1, "--json").lines
    assert ([line["failure"] for line in lines], len(endpoint.requests)) == ([0, 0], 3)


def output_line(request, content):
    body = {"choices": [{"message": {"content": content}}]}
    return {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}}


def by_batch(cli, run_file, answer, *arguments):
    assert cli("review", *arguments, "--judge-model", "m", "--requests", "in.jsonl").code == 0
    requests = list(map(json.loads, Path("in.jsonl").read_text().splitlines()))
    lines = [output_line(each, answer(each)) for each in reversed(requests)]
    return ["review", *arguments, "--judge-model", "m", "--replies", run_file(*lines, name="out")]


def test_batch_files_tell_apart_runs_of_one_id_and_leave_bad_replies_unknown(cli, run_file):
    def answer(request):
        assert (request["url"], request["body"]["model"]) == ("/v1/chat/completions", "m")
        return "Hm." if request["custom_id"] == "odd" else blame_173(request["body"]["messages"])

    path = run_file(run("twin", 173), run("twin", 73), run("odd", 173))
    lines = cli(*by_batch(cli, run_file, answer, path), "--json").lines
    assert [line["failure"] for line in lines] == [0.95, 0.05, None]
    assert "not its input" in cli("review", path, "--replies", "in.jsonl").err
    assert "would be overwritten" in cli("review", path, "--requests", path).err


def test_stored_runs_are_reviewed_once_and_located(cli, endpoint, asking):
    agents = riskwake.watch(riskwake.Agents(), app="shop")
    for total in ("173", "73"):
        with riskwake.identify(run_id=total), agents.open("Add.") as each:
            each.step("a", total)
    riskwake.flush()
    assert len(cli("review", "--app", "shop", *asking, "--json").lines) == 2
    assert cli("review", "--app", "shop", *asking, "--json").lines == []
    with closing(Store(store_url())) as store:
        [failed] = store.runs(success=False)
    assert (failed.id, failed.outcome.source, failed.attempts[0].suspects.top) == (
        "173",
        "review",
        0,
    )
    [cause] = cli("causes", "--app", "shop", "--by", "kind", "--json").lines
    assert (cause["key"], cause["failures"]) == ("invented_value", 1)


def reviewed(cli, run_file, runs, truth):
    """By a reviewer that is always right."""
    known = {each["run_id"]: each for each in truth}

    def answer(request):
        each = known[request["custom_id"]]
        return verdict(0.1 if each["success"] else 0.9, each.get("decisive_step") or 0)

    assert cli(*by_batch(cli, run_file, answer, run_file(*runs)), "--out", "done.jsonl").code == 0
    return "done.jsonl"


def test_reviews_alone_give_a_fitted_risk_and_an_alarm_that_say_whose_labels_they_had(
    cli, run_file
):
    truth = many(support, 120)
    path = reviewed(cli, run_file, without(truth, "success"), truth)
    said = cli("fit", path, "--out", "p", "--trees", 10).out
    assert "Fitted the alarm" in said
    assert "120 of the 120 outcomes are a reviewer's word" in said
    unseen = run_file(*many(support, 60, seed=1), name="unseen.jsonl")
    [figures] = cli("evaluate", unseen, "--profile", "p", "--json").lines
    assert figures["estimators"]["risk"]["auroc"] > 0.8


def test_a_few_labels_give_its_sets_a_guarantee_and_evaluate_shows_it(cli, run_file):
    truth = many(chain, 30)
    path = reviewed(cli, run_file, without(truth, "correct"), truth)
    cli("fit", path, "--out", "p", "--trees", 10)
    decisive = {each["run_id"]: each["decisive_step"] for each in truth}
    for line in cli("locate", path, "--profile", "p", "--json").lines:
        assert line["steps"] == [decisive[line["run_id"]]]
        assert line["guarantee"]["origin"] == "person"
    options = ["--profile", "p", "--method", "window"]
    [figures] = cli("evaluate", path, *options, "--json").lines
    assert figures["estimators"]["reviewer"]["auroc"] == 1
    assert any(row["scorer"].startswith("reviewer:m:") for row in figures["sets"])
    assert "reviewer" in cli("evaluate", path, *options).out


def test_neither_the_riskiest_nor_crashes_inflate_the_failure_rate(run_file):
    def said(failed, selection):
        return {"review": {"failure": failed, "failed": failed, "selection": selection}}

    crashed = {"success": False, "outcome": {"success": False, "source": "exception"}}
    runs = [run(f"drawn {n}", 0, **said(n < 20, "uniform")) for n in range(100)]
    runs += [run(f"risky {n}", 0, **said(True, "risk")) for n in range(50)]
    runs += [run(f"crashed {n}", 0, **crashed) for n in range(100)]
    runs += [run(f"other {n}", 0) for n in range(850)]
    found = taught(list(read_recordings(run_file(*runs))))
    outcomes = [each.success for each in found if each.success is not None]
    assert outcomes.count(False) / len(outcomes) == pytest.approx(300 / 1100, abs=0.05)
    assert not any(each.labels for each in found if each.run.id.startswith("risky"))
