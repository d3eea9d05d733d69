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


def add(graph, *steps):
    return graph.add(MODEL.features(steps))


@pytest.fixture
def graph():
    return RunGraph(MODEL.begin(None))


def test_an_early_step_waits_for_its_parent(graph):
    assert add(graph, step(1, 0)) == []
    assert [(a.id, a.parents) for a in add(graph, step(0))] == [("0", ()), ("1", (0,))]
    assert graph.release() == []


def test_a_late_parent_rescores_what_follows_it(graph):
    add(graph, step(0), step(2, 1))
    (orphan,) = graph.release()
    assert (orphan.id, orphan.risk) == ("2", pytest.approx(0.02))

    changed = add(graph, step(1, signals=Signals(confidence=0.5)))
    assert [(a.id, round(a.risk, 2)) for a in changed] == [("1", 0.5), ("2", 0.51)]


def test_of_two_steps_with_one_id_the_first_stands(graph):
    add(graph, step(0))
    assert add(graph, step(0, signals=Signals(confidence=0))) == []


def test_the_engine_scores_only_what_is_new_unless_a_step_was_revised():
    engine, steps = Engine(), [step(0), step(1, 0), step(2, 1)]
    engine.score("r", MODEL, None, steps[:2])
    grown = engine.score("r", MODEL, None, steps)
    assert ([a.id for a in grown.changed], grown.afresh) == (["2"], False)

    steps[0] = step(0, error="timeout")
    revised = engine.score("r", MODEL, None, steps)
    assert (revised.changed, revised.afresh) == (assess(MODEL, None, steps), True)


def test_the_longest_idle_run_is_evicted_and_comes_back_with_the_same_scores():
    engine, steps = Engine(max_steps=4), [step(0), step(1, 0)]
    first = {name: engine.score(name, MODEL, None, steps) for name in "rs"}
    for name in "rt":
        engine.score(name, MODEL, None, steps)
    assert [name in engine for name in "rst"] == [True, False, True]
    assert engine.score("s", MODEL, None, steps) == first["s"]
