"""How runs of foreign spans come together and end, on both databases."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from services import eventually
from traffic import Trace, serving, team_run

from riskwake.engine.graph import assess
from riskwake.formats.foreign.assembly import Assembler
from riskwake.formats.otlp import protobuf
from riskwake.formats.otlp.span import Span
from riskwake.formats.spans import step_attributes
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.pipeline.intake import foreign
from riskwake.risk.scorer import RiskModel


@pytest.fixture
def server(any_store):
    with serving(store=any_store) as client:
        yield client


def tangled(seed):
    """Four traces that links tie together, with wrappers, tools and calls seen twice."""
    rng, traces, last = random.Random(seed), [], None
    for turn in range(4):
        trace = Trace()
        if last:
            trace.began = trace.clock = traces[-1].clock
        outer = f"{turn + 1:016x}"
        spoken = trace.chat("", f"thought {turn}", -rng.random(), parent_id=outer)
        spoken.links = [(last.trace_id, last.id)] if last else []
        trace.span({"gen_ai.operation.name": "chat", "gen_ai.agent.name": f"a{turn % 2}"}, id=outer)
        trace.tool("search", f"found {turn}", error="timeout" if rng.random() < 0.5 else None)
        last = trace.chat("writer", f"summary {turn}", -rng.random())
        trace.end()
        traces.append(trace)
    return traces


@pytest.mark.parametrize("seed", range(2))
def test_scores_depend_only_on_the_set_of_spans(any_store, cli, monkeypatch, seed):
    if seed:  # as for a long run, whose assembly is put off
        monkeypatch.setattr(foreign, "LONG_RUN_SPANS", 0)
        monkeypatch.setattr(foreign, "_TRICKLE", 1)
    traces = tangled(seed)
    spans = [span for trace in traces for span in trace.spans]
    Path("spans.pb").write_bytes(protobuf.encode(spans))
    (expected,) = cli("score", "spans.pb", "--json").lines
    assert (expected["run_id"], len(expected["steps"])) == (traces[0].id, 12)

    shuffled = random.Random(seed).sample(spans * 2, 2 * len(spans))
    with serving(store=any_store) as one, serving(store=any_store) as two:
        with ThreadPoolExecutor(3) as pool:

            def deliver(index):
                eventually(lambda: (one, two)[index % 2].send_spans([shuffled[index]]).is_success)

            list(pool.map(deliver, range(len(shuffled))))
        for trace in traces:
            assert expected.items() <= one.run(trace.id).items()
        assert [run["run_id"] for run in two.runs()] == [traces[0].id]


def test_a_run_is_visible_as_it_grows_and_carries_on_after_a_restart(any_store):
    trace = team_run()
    with serving(store=any_store) as server:
        for count, span in enumerate(trace.spans[:2], 1):
            server.send_spans([span])
            run = server.run(trace.id)
            assert (run["status"], len(run["steps"])) == ("running", count)
    with serving(store=any_store) as server:
        server.send_spans(trace.spans[2:])
        run = server.run(trace.id)
    assert (run["status"], run["outcome"], run["steps"][2]["parents"]) == ("ended", None, [1])


@pytest.mark.parametrize("prompted_by", ["time", "the root", "silence after a restart"])
def test_a_long_run_sent_span_by_span_is_not_assembled_for_each(
    any_store, cli, monkeypatch, prompted_by
):
    trace, assembled, assemble = Trace(), [], Assembler.assemble
    monkeypatch.setattr(foreign, "LONG_RUN_SPANS", 25)
    for turn in range(30):
        trace.chat(f"a{turn % 3}", f"thought {turn}", -0.001)
    Path("spans.pb").write_bytes(protobuf.encode(trace.spans))
    (expected,) = cli("score", "spans.pb", "--json").lines
    monkeypatch.setattr(Assembler, "assemble", lambda *a: assembled.append(1) or assemble(*a))

    with serving(store=any_store) as server:
        intake = server.service.intake
        with monkeypatch.context() as stopped:
            stopped.setattr(intake, "end_silent_runs", lambda _: None)
            server.send_spans(trace.spans[:-5])
            for span in trace.spans[-5:]:
                server.send_spans([span]).raise_for_status()
            assert len(assembled) == 1
            if prompted_by == "the root":
                server.send_spans([trace.end()])
            elif prompted_by == "silence after a restart":
                with serving(store=any_store, idle_seconds=0.05):
                    eventually(lambda: server.run(trace.id)["status"] == "ended")
        if prompted_by == "time":
            intake.end_silent_runs()
        assert expected.items() <= server.run(trace.id).items()


def test_a_root_error_fails_the_run_and_is_located(server):
    run = server.run(server.export(team_run(error="wrong total")).id)
    assert run["outcome"] == {
        "success": False,
        "source": "exception",
        "reason": "wrong total",
        "score": None,
    }
    assert (run["suspects"]["steps"], run["suspects"]["guarantee"]) == ([1], None)


@pytest.mark.parametrize("early", [True, False])
def test_failing_feedback_is_located_whenever_it_comes(server, early):
    traces = tangled(0)
    if not early:
        server.export(*traces)
    server.post(f"/api/v1/runs/{traces[2].id}/feedback", json={"success": False}).raise_for_status()
    for trace in reversed(traces):
        server.export(trace)
    run = server.run(traces[0].id)
    assert (run["outcome"]["source"], run["suspects"]["top"]) == ("feedback", 0)
    assert len(server.runs(outcome="failed")) == 1


def test_silence_ends_a_run_that_has_no_root(any_store):
    trace = team_run()
    with serving(store=any_store, idle_seconds=0.1) as server:
        server.post(f"/api/v1/runs/{trace.id}/feedback", json={"success": False})
        server.send_spans(trace.spans[:-1])
        eventually(lambda: server.run(trace.id)["status"] == "ended")
        assert server.run(trace.id)["suspects"]["steps"] == [1]


def test_of_two_spans_with_one_id_the_first_stands(server):
    trace = server.export(team_run())
    before = server.run(trace.id, messages=True)
    trace.chat("impostor", "other words", id=trace.spans[0].id)
    assert server.run(server.export(trace).id, messages=True) == before


def test_text_that_a_database_dislikes_is_kept(server):
    trace = Trace(app="sh\0op", task="nul \0 and 😀")
    trace.chat("a\0" + "b" * 600, "nul \0")
    run = server.run(server.export(trace).id, messages=True)
    assert (run["app"], run["task"], run["messages"][0]["content"]) == (
        "shop",
        "nul \0 and 😀",
        "nul \0",
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_watched_run_named_after_its_trace_overrules_the_foreign_spans(server, order):
    trace, step = team_run(), Step(id="own", order=0, agent="watched")
    attributes = step_attributes(Run(id=trace.id), step, *assess(RiskModel(), None, [step]))
    for spans in (trace.spans, [Span(trace.id, "1" * 16, attributes=attributes)])[::order]:
        server.send_spans(spans).raise_for_status()
    assert [each["agent"] for each in server.run(trace.id)["steps"]] == ["watched"]


def test_a_watched_run_that_falls_silent_is_abandoned_until_it_speaks(any_store):
    steps = [Step(id=str(n), order=n, agent="a") for n in range(2)]
    first, second = (
        Span("1" * 32, "1" * 16, attributes=step_attributes(Run(id="r"), *pair))
        for pair in zip(steps, assess(RiskModel(), None, steps), strict=True)
    )
    with serving(store=any_store, idle_seconds=0.02) as server:
        server.send_spans([first])
        eventually(lambda: server.run("r")["status"] == "abandoned")
    with serving(store=any_store) as server:
        server.send_spans([second])
        assert server.run("r")["status"] == "running"
