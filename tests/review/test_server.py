"""The server's reviewer, reviews that an app sends it, and people's measure of both."""

import threading
from collections import Counter

import numpy as np
import pytest
from chat_endpoint import blame_173, verdict
from services import any_store, eventually, postgresql_server  # noqa: F401
from traffic import Trace, serve_command, serving

import riskwake
from riskwake import Reviewer
from riskwake.pipeline.alerts.destinations import Function
from riskwake.pipeline.calibration.reviewer import failure_rate
from riskwake.store.reviews import Verdicts


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("riskwake.pipeline.reviews._FOR_LATE_SPANS_NS", 0)
    monkeypatch.setattr("riskwake.server.reviews._POLL_SECONDS", 0.05)
    monkeypatch.setattr("riskwake.server.reviews._RETRY_SECONDS", (0.05,) * 10_000)


def answering(total):
    trace = Trace()
    trace.chat("planner", "Add them.")
    trace.chat("writer", f"It is {total}.")
    trace.end()
    return trace


def review_of(server, trace):
    return eventually(lambda: server.service.store.load(trace.id).review)


def test_serve_reviews_foreign_runs(endpoint):
    flags = ["--judge-url", endpoint.url, "--judge-model", "m", "--review-share", "1"]
    with serve_command(*flags, "--rubric", "Be exact.") as server:
        server.export(answering(173))
        eventually(lambda: server.metric("riskwake_reviews_total", verdict="failed") == 1)
        assert len(server.runs(outcome="failed")) == 1
    assert endpoint.requests[0]["messages"][0]["content"].endswith("Be exact.")


def test_a_review_alerts_and_is_plain_text_on_the_page_and_ingest_does_not_wait_for_it():
    released, alerts, markup = threading.Event(), [], "<img src=x onerror=alert(1)>"
    reply = verdict(0.95, 0, reason=markup, advice=markup)
    reviewer = Reviewer(lambda _: released.wait(60) and reply, share=1)
    with serving(reviewer=reviewer, destinations=[Function("page", alerts.append)]) as server:
        trace = server.export(answering(173))
        server.export(trace)
        released.set()
        [alert] = eventually(lambda: alerts)
        page = server.get(f"/runs/{trace.id}").text
    assert (alert.type, alert.data["source"]) == ("run.failed", "review")
    assert alert.data["suspects"]["top"] == 0
    assert ("&lt;img src=x" in page, markup in page) == (True, False)
    assert "invented value" in page


def test_the_queue_survives_a_restart_and_two_replicas_ask_once(any_store):  # noqa: F811
    def down(messages):
        raise ConnectionError

    traces, asked = [answering(n) for n in range(12)], []
    with serving(store=any_store, reviewer=Reviewer(down, share=1)) as server:
        server.export(*traces)
        assert server.runs(outcome="failed") == []
    reviewer = Reviewer(lambda messages: asked.append(1) or blame_173(messages), share=1)
    with (
        serving(store=any_store, reviewer=reviewer) as one,
        serving(store=any_store, reviewer=reviewer),
    ):
        assert not any(review_of(one, trace).failed for trace in traces)
    assert len(asked) == 12


def test_a_rate_limit_that_outlasts_the_timeout_only_puts_the_review_off(endpoint):
    endpoint.refusals = [(429, {"Retry-After": "50"}, "Slow down")]
    with serving(reviewer=Reviewer(endpoint.url, "m", share=1, timeout=40)) as server:
        assert review_of(server, server.export(answering(173))).failed


def test_the_hourly_budget_is_the_stores_so_a_restart_does_not_renew_it():
    asked = []
    for _ in range(2):
        ask = lambda messages: asked.append(1) or blame_173(messages)  # noqa: E731
        with serving(
            reviewer=Reviewer(ask, share=1, hourly_tokens=4500, context_tokens=3000)
        ) as server:
            server.export(*(answering(n) for n in range(5)))
            eventually(lambda: len(asked) >= 2)
            server.service.reviewing.work()
    assert len(asked) == 2


def test_an_apps_own_review_reaches_its_server_which_alerts_and_does_not_ask_again():
    alerts, asked = [], []
    own = Reviewer(lambda messages: asked.append(messages) or verdict(0), share=1)
    with serving(reviewer=own, destinations=[Function("page", alerts.append)]) as server:
        reviewer = Reviewer(blame_173, share=1)
        agents = riskwake.watch(riskwake.Agents(), review=reviewer, endpoint=server.url)
        with riskwake.identify(run_id="r"), agents.open("Add.") as run:
            run.step("a", "173")
        assert riskwake.flush(60)
        assert eventually(lambda: alerts)[0].data["source"] == "review"
        server.service.reviewing.work()
        assert (server.service.store.load("r").review.reason, asked) == (
            "The total was made up.",
            [],
        )


def test_peoples_blind_verdicts_measure_the_reviewer_and_overrule_it():
    totals = [173] * 4 + [73] * 14 + [99] * 2  # it misses the last two
    with serving(reviewer=Reviewer(blame_173, "m", share=1)) as server:
        traces = {trace.id: (trace, total) for total in totals for trace in [answering(total)]}
        server.export(*(trace for trace, _ in traces.values()))
        reviews = server.service.store.reviews
        eventually(lambda: reviews.queue("shop")[1] == 20)
        assert "Needs 10 more blind verdicts" in server.get("/calibration?app=shop").text
        while run_id := reviews.queue("shop")[0]:
            reviews.give_verdict(run_id, failed=traces[run_id][1] != 73)
        page = server.get("/calibration?app=shop").text
        assert len(server.runs(outcome="failed")) == 6
    assert "It caught 4 of 6 failures, and failed 0 of 14 good runs" in page
    assert "<dd>30%</dd>" in page


@pytest.mark.parametrize(("rate", "caught", "false_alarms"), [(0.3, 0.7, 0.1), (0.05, 0.9, 0.01)])
def test_the_failure_rates_interval_covers_the_truth(rate, caught, false_alarms):
    rng, covered, estimates = np.random.default_rng(0), 0, []
    for _ in range(150):
        failed = rng.random(1000) < rate
        said = rng.random(1000) < np.where(failed, caught, false_alarms)
        people = [*failed[:40].tolist(), *[None] * 960]
        found = failure_rate(Counter(map(Verdicts, said.tolist(), people, [False] * 1000)))
        covered += found.low <= rate <= found.high
        estimates.append(found.estimate)
    assert covered / 150 >= 0.9
    assert np.mean(estimates) == pytest.approx(rate, abs=0.015)
