"""Runs that a caller gave one id, as a job that is tried again does."""

import random
from contextlib import closing

import pytest
from graphs import Nodes, chain, faulty, no_wrong_answer, run
from services import eventually
from traffic import serving

import riskwake
from riskwake.engine.graph import assess
from riskwake.formats.otlp.span import Span
from riskwake.formats.span_file import recordings_of
from riskwake.formats.spans import run_attributes, step_attributes
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Step
from riskwake.pipeline.alerts.destinations import Function
from riskwake.risk.scorer import RiskModel
from riskwake.store.location import store_url
from riskwake.store.store import Store


def graph():
    node = Nodes()
    return chain(node("a"), node("b", faulty()), node("c"))


def spans_of(run_id, began, success=True):
    """What a watching process sends of a run of one step."""
    step = Step(id=str(began), order=0, agent="a")
    running = Run(id=run_id, attempts=(Attempt(),), started_ns=began)
    ended = running.replace(status="ended", outcome=Outcome(success=success, source="check"))
    of_step = step_attributes(running, step, *assess(RiskModel(), None, [step]))
    return [
        Span("1" * 32, f"{began + n:016}", "", "", began + n, began + n, told)
        for n, told in enumerate((run_attributes(running), of_step, run_attributes(ended)), 1)
    ]


@pytest.mark.parametrize("apart", [True, False], ids=["in turn", "in one batch"])
def test_runs_that_were_given_one_id_are_not_merged(any_store, apart):
    with serving(store=any_store) as server:
        for check in (no_wrong_answer, None, lambda *_: True):
            with riskwake.identify(run_id="order-7"):
                run(riskwake.watch(graph(), check=check, endpoint=server.url))
            assert not apart or riskwake.flush()
        assert riskwake.flush()
        with closing(Store(store_url())) as own:
            for store in (own, server.service.store):
                found = [store.load(each.id) for each in store.runs()]
                assert [(len(e.steps), e.recording().success) for e in found] == [
                    (3, True),
                    (3, None),
                    (3, False),
                ]
                assert [each.run.id[:8] for each in found] == ["order-7", "order-7~", "order-7~"]


def test_their_spans_are_told_apart_in_any_order_and_in_a_file(any_store):
    rng = random.Random(0)
    with serving(store=any_store) as server:
        for name in "abcdef":
            spans = [span for began in (10, 20, 30) for span in spans_of(name, began, began > 10)]
            spans = rng.sample(spans * 2, 18)
            for start in range(0, 18, 3):
                server.send_spans(spans[start : start + 3]).raise_for_status()
            ids = [f"{name}~10", f"{name}~20", name]
            served = [server.service.store.load(each).recording() for each in ids]
            for found in (served, recordings_of(spans)):
                assert [(e.run.id, [step.id for step in e.steps], e.success) for e in found] == [
                    (ids[0], ["10"], False),
                    (ids[1], ["20"], True),
                    (ids[2], ["30"], True),
                ]


def test_a_failure_is_alerted_once_though_the_next_try_comes_in_its_batch():
    paged, spans = [], spans_of("job", 10, success=False) + spans_of("job", 20)
    with serving(destinations=[Function("pager", paged.append)]) as server:
        for _ in range(2):
            server.send_spans(spans).raise_for_status()
        eventually(lambda: paged and not server.service.store.outbox.waiting(["hook pager"]), 5)
        assert [alert.data["url"] for alert in paged] == [f"{server.url}/runs/job~10"]
        # An alert that went out before the next try links to the id, and so to that try.
        assert 'href="/runs/job~10"' in server.get("/runs/job").text


def test_feedback_is_about_the_run_that_had_the_id_when_it_was_given():
    app = riskwake.watch(graph())
    for success in (False, True):
        with riskwake.identify(run_id="job"):
            run(app)
        riskwake.feedback("job", success=success)
    assert riskwake.flush()
    with closing(Store(store_url())) as store:
        assert [each.outcome and each.outcome.success for each in store.runs()] == [True, False]
