import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskwake.engine.engine import Engine
from riskwake.engine.graph import RunGraph, assess
from riskwake.model.step import Edge, Signals, Step, ToolCall
from riskwake.risk.scorer import RiskModel

MODEL = RiskModel()


def step(name, *parents, order=None, **fields):
    edges = tuple(Edge(parent=str(parent)) for parent in parents)
    order = name if order is None else order
    return Step(**{"agent": "a", **fields}, id=str(name), order=order, edges=edges)


@st.composite
def messy_runs(draw):
    """Order keys that tie or contradict the edges, cycles, and parents that never come."""
    size = draw(st.integers(1, 9))
    return [
        step(
            name,
            *draw(st.lists(st.integers(0, size), max_size=3)),
            order=draw(st.integers(0, 5)),
            kind=draw(st.sampled_from(["agent", "agent", "tool", "user"])),
            content=draw(st.sampled_from(["", "find paris", "error: timeout", "try rome instead"])),
            tool_calls=draw(st.sampled_from([(), (ToolCall(name="find", arguments={}),)])),
            signals=draw(st.none() | st.builds(Signals, confidence=st.floats(0, 1))),
        )
        for name in range(size)
    ]


@given(messy_runs(), st.data())
def test_any_arrival_order_gives_the_same_scores(steps, data):
    arrivals = data.draw(st.permutations(steps + steps[::2]))
    graph = RunGraph(MODEL.begin("find paris"))
    announced = {}
    for features in MODEL.features(arrivals):
        changed = graph.add([features])
        if data.draw(st.booleans()):
            changed += graph.release()
        announced.update((assessment.id, assessment) for assessment in changed)
    announced.update((assessment.id, assessment) for assessment in graph.release())

    expected = assess(MODEL, "find paris", steps)
    assert graph.assessments == expected
    assert announced == {assessment.id: assessment for assessment in expected}


@pytest.fixture
def engine():
    engine = Engine(patience=5, idle=60, max_runs=2)
    engine.open("r", MODEL.begin(None), now=0)
    return engine


def add(engine, *steps, run="r", now=0):
    return engine.add(run, MODEL.features(steps), now)


def test_an_early_step_waits_for_its_parent(engine):
    assert add(engine, step(1, 0)) == []
    assert [(a.id, a.parents) for a in add(engine, step(0))] == [("0", ()), ("1", (0,))]
    assert engine.expire(now=10) == []


def test_a_late_parent_rescores_what_follows_it(engine):
    add(engine, step(0), step(2, 1))
    assert engine.expire(now=4) == []
    ((_, (orphan,), evicted),) = engine.expire(now=5)
    assert (orphan.id, orphan.risk, evicted) == ("2", pytest.approx(0.02), False)

    changed = add(engine, step(1, signals=Signals(confidence=0.5)), now=6)
    assert [(a.id, round(a.risk, 2)) for a in changed] == [("1", 0.5), ("2", 0.51)]


def test_of_two_steps_with_one_id_the_first_stands(engine):
    add(engine, step(0))
    assert add(engine, step(0, signals=Signals(confidence=0))) == []


def test_finished_idle_and_surplus_runs_are_evicted(engine):
    add(engine, step(1, 0))
    for name in "st":
        engine.open(name, MODEL.begin(None), now=1)
    ((run_id, released, evicted),) = engine.expire(now=2)
    assert (run_id, len(released), evicted) == ("r", 1, True)

    engine.close("s")
    assert "t" in engine
    assert [expiry.run_id for expiry in engine.expire(now=61)] == ["t"]
    assert len(engine) == 0
