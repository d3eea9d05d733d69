"""Metadata, and feedback by the ids that other tools know a run by."""

import contextvars
import uuid

import pytest
from graphs import THREAD, Nodes, chain, run
from langchain_core.tracers.context import collect_runs
from langgraph.checkpoint.memory import InMemorySaver
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.store.location import store_url
from riskwake.store.store import Store


def watched(**options):
    return riskwake.watch(chain(Nodes()("a"), checkpointer=InMemorySaver()), **options)


def stored(report):
    assert riskwake.flush()
    store = Store(store_url())
    try:
        return store.load(report.run_id).run
    finally:
        store.close()


def test_metadata_is_merged_bounded_and_redacted():
    theirs = {"release": "a", "user": "ann@example.com", "api_key": "sk-1", "max_tokens": 9}
    config = THREAD | {"tags": ["beta", "eu"], "metadata": theirs | {f"k{n}": n for n in range(99)}}
    app = watched(redact=lambda text: text.replace("ann@example.com", "[email]"))
    late = "x" * 250 + "ann@example.com"
    with (
        riskwake.identify(run_id="named", metadata={"release": "b"}),
        riskwake.identify(metadata={"late": late}),
    ):
        _, report = run(app, config=config)
    kept = stored(report).metadata
    assert (report.run_id, len(kept), "api_key" in kept) == ("named", 32, False)
    assert {key: kept[key] for key in ("release", "tags", "user", "max_tokens", "late")} == {
        "release": "b",
        "tags": "beta,eu",
        "user": "[email]",
        "max_tokens": "9",
        "late": "x" * 250 + "[email",
    }


@pytest.mark.parametrize("by", ["given id", "made-up id", "server's id", "trace", "thread"])
def test_feedback_finds_the_run(by):
    app, given, server = watched(), uuid.uuid4(), str(uuid.uuid4())
    _, earlier = run(app, config=THREAD)
    config = (
        THREAD | {"metadata": {"run_id": server}} | ({"run_id": given} if by == "given id" else {})
    )
    with (
        TracerProvider().get_tracer("app").start_as_current_span("request") as span,
        collect_runs() as traced,
    ):
        _, report = run(app, config=config)
    names = {
        "given id": given,
        "made-up id": traced.traced_runs[-1].id,
        "server's id": server,
        "trace": f"{span.get_span_context().trace_id:032x}",
        "thread": "thread",
    }
    riskwake.feedback(names[by], score=0.2)
    outcome = stored(report).outcome
    assert (outcome.success, outcome.score, stored(earlier).outcome) == (False, 0.2, None)


def test_a_run_is_known_by_the_trace_that_it_began(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    _, report = run(watched(), config=THREAD)
    riskwake.feedback(
        f"{exporter.get_finished_spans()[0].context.trace_id:032x}", score=4, threshold=3
    )
    assert stored(report).outcome.success


@pytest.mark.parametrize(
    "wrong", [{}, {"score": 4}, {"score": "0.5"}, {"score": float("nan")}, {"success": "yes"}]
)
def test_feedback_that_cannot_be_read_is_refused(wrong):
    with pytest.raises(riskwake.InputError):
        riskwake.feedback("run", **wrong)


def test_identify_inside_a_generator_that_a_web_server_steps():
    app, ended = watched(), []

    def respond():
        with riskwake.identify(run_id="streamed"), riskwake.capture() as reports:
            yield from app.stream({"log": []}, THREAD)
        ended.extend(reports)

    chunks = respond()
    while contextvars.copy_context().run(next, chunks, None) is not None:
        pass
    assert [report.run_id for report in ended] == ["streamed"]
