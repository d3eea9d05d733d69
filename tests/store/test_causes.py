import random
import time
from contextlib import closing

import pytest

from riskwake.engine.graph import assess
from riskwake.model.finding import Finding
from riskwake.model.label import Label
from riskwake.model.review import Review, ReviewedStep
from riskwake.model.run import Attempt, Outcome, Rollback, Run
from riskwake.model.step import Step, ToolCall
from riskwake.model.suspects import Suspects
from riskwake.risk.scorer import RiskModel
from riskwake.store.catalogue import RunFilter
from riskwake.store.store import Store

NOW, DAY = time.time_ns(), 86_400 * 10**9
PASSED, FAILED = (Outcome(success=success, source="check") for success in (True, False))
STEPS = [
    Step(id="0", order=0, agent="planner"),
    Step(id="1", order=1, agent="booker", tool_calls=(ToolCall(name="book"),)),
    Step(id="2", order=2, agent="book", kind="tool"),
    Step(id="3", order=3, agent="writer"),
]
SCORES = [each.replace(findings=()) for each in assess(RiskModel(), None, STEPS)]


@pytest.fixture
def store(any_store):
    with closing(Store(any_store)) as store:
        yield store


def put(store, run_id, outcome=FAILED, top=None, days_ago=1, at=None, review=None, **fields):
    """`at` changes the scores of some steps, by index."""
    suspects = None if top is None else Suspects(steps=(top,), top=top)
    attempts = (Attempt(outcome=outcome, suspects=suspects, review=review),)
    usual = {"app": "shop", "status": "ended", "outcome": outcome, "attempts": attempts}
    run = Run(id=run_id, started_ns=NOW - days_ago * DAY, **usual | fields)
    scores = [each.replace(**(at or {}).get(each.index, {})) for each in SCORES]
    store.write([run], [(run_id, *pair) for pair in zip(STEPS, scores, strict=True)])


def groups(store, by, limit=50):
    with store.causes("shop", "7d") as period:
        return period.breakdown(by, limit).groups


def blamed(store, by):
    return {each.key: each.failures for each in groups(store, by) if each.failures}


def test_failures_are_set_against_the_runs_and_the_period_before(store, any_store, cli):
    for n in range(30):
        put(store, f"now{n}", FAILED if n < 15 else PASSED, top=3 if n else 2)
        put(store, f"before{n}", FAILED if n < 1 else PASSED, top=3, days_ago=8)
    put(store, "too old", top=3, days_ago=15)
    put(store, "open", top=3, status="running")
    put(store, "another app's", top=3, app="bank")
    worst, *rest = cli("causes", "--app", "shop", "--store", any_store, "--json").lines
    assert worst == {
        "key": "writer",
        "failures": 14,
        "runs": 30,
        "known": 14,
        "estimated": 0,
        "repaired": 0,
        "failures_before": 1,
        "runs_before": 30,
        "trend": "up",
    }
    assert [(each["key"], each["failures"], each["trend"]) for each in rest] == [
        ("booker", 0, None),
        ("planner", 0, None),
    ]
    (kind,) = groups(store, "kind")
    assert (kind.key, kind.failures, kind.runs, kind.trend) == ("unexplained", 15, 30, "up")
    shown = cli("causes", "--app", "shop", "--store", any_store).out
    assert "15 of 30 runs failed" in shown
    assert "Failures with no agent to name: 1." in shown


def test_the_best_evidence_names_the_step(store):
    finding = {"findings": (Finding(rule="tool_error", message="It failed."),)}
    suspects = (ReviewedStep(step=0, probability=0.2), ReviewedStep(step=1, probability=0.7))
    review = Review(failure=0.9, failed=True, kind="wrong_date", suspects=suspects)
    put(store, "r", at={2: finding})
    assert (blamed(store, "agent"), blamed(store, "tool")) == ({}, {"book": 1})
    put(store, "r", at={2: finding}, top=3)
    assert (blamed(store, "agent"), blamed(store, "tool")) == ({"writer": 1}, {})
    put(store, "r", at={2: finding}, top=3, review=review)
    assert (blamed(store, "agent"), blamed(store, "tool")) == ({"booker": 1}, {"book": 1})
    assert blamed(store, "kind") == {"tool_error": 1, "wrong_date": 1}
    label = store.labels.add("r", Label(step_id="0", says="decisive"))
    store.write(labelled=[("r", Label(step_id="3", says="decisive", origin="model"))])
    assert blamed(store, "agent") == {"planner": 1}
    store.labels.remove("r", label)
    assert blamed(store, "agent") == {"writer": 1}


def test_failures_are_known_or_estimated_and_a_repaired_one_counts(store):
    first = Attempt(
        outcome=FAILED,
        suspects=Suspects(steps=(0,), top=0),
        rollback=Rollback(decision="rolled_back"),
    )
    put(store, "repaired", PASSED, standing=1, attempts=(first, Attempt(number=1, outcome=PASSED)))
    put(store, "reviewed", Outcome(success=False, source="review"), top=0)
    put(store, "alarmed", None, at={0: {"alarm": True}})
    put(store, "alarmed, and passed", PASSED, at={0: {"alarm": True}})
    put(store, "unjudged", None)
    planner = groups(store, "agent")[0]
    assert (planner.key, planner.known, planner.estimated, planner.repaired) == ("planner", 1, 2, 1)
    with store.causes("shop", "7d") as period:
        assert period.totals().without_outcome == 2


def test_each_group_leads_to_its_runs_whatever_is_done_to_them(store):
    rng, failed = random.Random(0), {}
    for _ in range(60):
        run_id, action = f"r{rng.randrange(12)}", rng.choice("pppfd")
        if action == "d":
            store.delete(run_id)
            failed.pop(run_id, None)
        elif run_id not in failed:
            failed[run_id] = rng.random() < 0.5
            metadata = {"a=b": rng.choice(["x=1", "", "語" * 300])}
            outcome = FAILED if failed[run_id] else PASSED
            put(store, run_id, outcome, top=rng.randrange(4), metadata=metadata)
        else:
            failed[run_id] = rng.random() < 0.7
            store.give_feedback(run_id, Outcome(success=not failed[run_id], source="feedback"))
    assert sum(blamed(store, "metadata.a_b").values()) == sum(failed.values()) > 2
    for by in ("agent", "tool", "kind", "metadata.a_b"):
        for group in groups(store, by):
            led_to = store.catalogue.page(RunFilter(app="shop", cause=f"{by}={group.key}")).runs
            assert [failed[run.id] for run in led_to] == [True] * group.failures
    assert len(groups(store, "metadata.a_b", limit=1)) == 1


@pytest.mark.parametrize(
    ("option", "cause"),
    [("--since=0d", "--since: should be a length"), ("--by=release", "or metadata.KEY")],
)
def test_a_bad_option_is_named(cli, option, cause):
    Store("sqlite:///empty.db").close()
    result = cli("causes", "--store", "empty.db", option)
    assert (result.code, cause in result.err) == (1, True)
