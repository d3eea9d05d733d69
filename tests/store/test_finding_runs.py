from contextlib import closing

import pytest

from riskwake.engine.graph import assess
from riskwake.model.review import Review
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Step
from riskwake.risk.scorer import RiskModel
from riskwake.store import lookup
from riskwake.store.catalogue import RunFilter
from riskwake.store.store import Store

BAD = Outcome(success=False, source="feedback", reason="The Total is wrong")


@pytest.fixture
def store(any_store):
    with closing(Store(any_store)) as store:
        yield store


def found(store, **wanted):
    return sorted(run.id for run in store.catalogue.page(RunFilter(**wanted)).runs)


def test_feedback_finds_its_run_by_an_external_id_even_before_the_run_comes(store):
    store.give_feedback("early", BAD)
    store.write([Run(id=f"r{n}", started_ns=n, external_ids=("trace", f"x{n}")) for n in (2, 1)])
    store.write([Run(id="r3", external_ids=("early", "r1"))])
    store.give_feedback("trace", BAD)
    assert found(store, outcome="failed") == ["r2", "r3"]
    assert [store.judged_run(name) for name in ("x1", "r1", "other")] == ["r1", "r1", None]
    assert (store.load("x2").run.outcome, found(store, q="trace")) == (BAD, ["r1", "r2"])
    assert store.delete("r2")
    assert (store.load("x2"), store.judged_run("trace")) == (None, "r1")


def test_feedback_that_crossed_its_run_finds_it_later(store, monkeypatch):
    store.write([Run(id="r", external_ids=("theirs",))])
    with monkeypatch.context() as unseen:
        unseen.setattr(lookup, "owners", lambda *_: {})
        store.give_feedback("theirs", BAD)
    assert found(store, outcome="failed") == []
    store.tidy()
    assert found(store, outcome="failed") == ["r"]


def test_a_thread_means_its_newest_run_that_has_returned(store):
    turns = enumerate(["ended", "ended", "running"], 1)
    store.write([Run(id=f"r{n}", conversation_id="c", started_ns=n, status=s) for n, s in turns])
    store.write([Run(id="other", app="bank", conversation_id="c1", started_ns=9)])
    assert [store.judged_run(name) for name in ("c", "c1", "d")] == ["r2", "other", None]
    assert store.judged_run("c", app="bank") is None
    assert found(store, conversation_id="c") == ["r1", "r2", "r3"]


def test_runs_are_filtered_by_all_the_metadata_given(store, any_store, cli):
    store.write(
        [
            Run(id="a", metadata={"release": "a", "url": "x=1"}, status="ended"),
            Run(id="b", metadata={"release": "b", "url": "x=1", "odd": "\0" + "語" * 5000}),
        ]
    )
    assert found(store, metadata=["url=x=1"]) == ["a", "b"]
    assert found(store, metadata=["url=x=1", "release=b"]) == ["b"]
    listed = cli("runs", "--store", any_store, "--metadata", "release=a", "--json")
    assert [line["run_id"] for line in listed.lines] == ["a"]
    assert "as in release=b" in cli("runs", "--store", any_store, "--metadata", "release").err


def test_search_takes_words_in_any_order_from_the_task_reasons_and_reviews(store):
    review = Review(failure=0.9, kind="invented_value", reason="It made up a price")
    store.write([Run(id="a", task="Refund 100%"), Run(id="b", attempts=(Attempt(review=review),))])
    store.give_feedback("a", BAD)
    queries = ["wrong  REFUND total", "price invented", "refund price", "%", " "]
    assert [found(store, q=q) for q in queries] == [["a"], ["b"], [], ["a"], ["a", "b"]]
    store.give_feedback("a", None)
    assert found(store, q="wrong") == []


def test_the_agent_filter_forgives_case_and_spaces(store):
    for run_id, agent in (("a", "Booking_Agent"), ("b", "booking agent"), ("c", "booking")):
        step = Step(id="s", order=0, agent=agent)
        store.write([Run(id=run_id)], [(run_id, step, *assess(RiskModel(), None, [step]))])
    assert found(store, agent=" BOOKING agent ") == ["a", "b"]
