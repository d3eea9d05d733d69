"""What reaches spans, the store and the terminal."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from graphs import (
    Scripted,
    calling,
    chain,
    faulty,
    from_the_start,
    recovering,
    run,
    saying,
    sure,
    tool_results,
)
from langchain.agents import create_agent
from langchain_core.tools import tool
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import riskwake
from riskwake.util.exporters import exporter_names

READS_THE_STORE = True


@pytest.fixture
def exporter(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def test_each_step_is_a_span_under_the_callers_with_links_for_edges(node, exporter, how):
    with trace.get_tracer("app").start_as_current_span("request") as request:
        _, report = run(riskwake.watch(chain(node("a"), node("b", faulty())), app="sums"), how=how)
    a, b, root, _ = exporter.get_finished_spans()

    assert [span.name for span in (a, b, root)] == [
        "invoke_agent a",
        "invoke_agent b",
        "invoke_workflow sums",
    ]
    assert (root.parent, b.parent) == (request.get_span_context(), root.context)
    assert root.attributes["gen_ai.agent.name"] == root.attributes["gen_ai.workflow.name"] == "sums"
    assert [link.context for link in b.links] == [a.context]
    assert b.attributes["riskwake.risk"] == report.steps[1].risk
    assert b.attributes["riskwake.run.id"] == report.run_id
    assert "wrong" not in str(b.attributes)


def test_a_failed_run_has_the_conventions_error_type_and_no_text(node, exporter):
    run(riskwake.watch(chain(node("a")), check=lambda input, output: riskwake.Failed("secret")))
    root = exporter.get_finished_spans()[-1]
    assert (root.status.is_ok, root.attributes["error.type"]) == (False, "check")
    assert "secret" not in root.to_json()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"OTLP_ENDPOINT": "x"}, ["otlp_proto_http"]),
        ({"OTLP_TRACES_ENDPOINT": "x", "OTLP_PROTOCOL": " GRPC"}, ["otlp_proto_grpc"]),
        ({"OTLP_ENDPOINT": "x", "exporter": "None"}, []),
        ({"exporter": "Console, OTLP"}, ["console", "otlp_proto_http"]),
        ({"exporter": "otlp_proto_grpc"}, ["otlp_proto_grpc"]),
    ],
)
def test_the_standard_settings_choose_the_exporters(monkeypatch, settings, expected):
    for name, value in settings.items():
        name = "OTEL_TRACES_EXPORTER" if name == "exporter" else f"OTEL_EXPORTER_{name}"
        monkeypatch.setenv(name, value)
    assert exporter_names() == expected


def test_text_reaches_exporters_on_the_standard_opt_in(node, exporter, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    run(riskwake.watch(chain(node("a")), redact=str.upper))
    (message,) = json.loads(exporter.get_finished_spans()[0].attributes["gen_ai.output.messages"])
    assert message["parts"] == [{"type": "text", "content": "FINE"}]


def test_sampling_does_not_change_the_scores(node, monkeypatch):
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: TracerProvider(ALWAYS_OFF))
    _, report = run(riskwake.watch(chain(node("a", faulty()))))
    assert report.steps[-1].risk == pytest.approx(0.98, abs=0.01)


SCRIPT = """
import riskwake
from langgraph.func import entrypoint
from opentelemetry import trace
riskwake.watch(entrypoint()(lambda input: "done")).invoke("go")
assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
"""


def test_the_standard_settings_export_over_otlp():
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever).start()
        settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        environment = os.environ | settings | {"OTEL_SERVICE_NAME": "shop", "no_proxy": "*"}
        finished = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=False)
        server.shutdown()
    assert finished.returncode == 0
    assert "shop" in str(received[0].resource)
    assert sum(len(scope.spans) for spans in received for scope in spans.scope_spans) == 2


@pytest.mark.parametrize(
    "privacy", [{"content": False}, {"redact": lambda text: text.replace("4111222", "[card]")}]
)
def test_a_secret_reaches_no_part_of_the_store(privacy, cli):
    @tool
    def charge(card: int) -> str:
        """Charges a card."""
        return f"charged {card}"

    def script(prompt):
        return saying("4111222", -1) if tool_results(prompt) else calling("charge", card=4111222)

    app = recovering(
        create_agent(Scripted(script=script), [charge]),
        lambda input, output: riskwake.Failed("4111222 is wrong"),
        privacy,
        correction="quote",
    )
    result, report = run(app, {"messages": "My card is 4111222"})
    riskwake.feedback(report.run_id, success=False, reason="4111222 again")
    riskwake.flush()

    assert result["messages"][-1].text == "4111222"
    assert b"4111222" not in b"".join(path.read_bytes() for path in Path(".riskwake").iterdir())
    assert cli("show", report.run_id, "--json").lines[0]["risk"] == report.risk


def test_the_store_keeps_to_its_size(node, monkeypatch, cli):
    monkeypatch.setenv("RISKWAKE_STORE_MAX_MB", "1")
    app = riskwake.watch(chain(node("a", Scripted(script=lambda prompt: "x" * 20_000))))
    with riskwake.capture() as reports:
        app.batch([{"log": []}] * 200, {"max_concurrency": 1})
    riskwake.flush()
    kept = cli("runs", "--json", "--limit", 999).lines
    assert 10 < len(kept) < 90
    assert kept[0]["run_id"] == reports[-1].run_id


def test_feedback_overrules_the_check_and_rolls_nothing_back(node, cli):
    _, report = run(
        recovering(chain(node("a"), node("b", Scripted(script=lambda p: saying("hm", -3)))))
    )
    riskwake.feedback(report.run_id, success=False, reason="the customer complained")
    riskwake.flush()
    assert node.ran == {"a": 1, "b": 1}
    assert [run["run_id"] for run in cli("runs", "--failed", "--json").lines] == [report.run_id]
    shown = cli("show", report.run_id).out
    assert "the customer complained" in shown
    assert "Suspects: step 1" in shown


def test_show_draws_each_attempt(node, cli):
    loud = sure("[bold]\x1b[2Jhi")
    _, report = run(recovering(chain(node("a", loud), node("b", faulty()))))
    riskwake.flush()
    assert "repaired" in cli("runs").out
    shown = cli("show", report.run_id[:6]).out
    for part in (
        "the total is wrong",
        "Suspects: step 1",
        "Rolled back step 1",
        "Re-run 1  passed",
    ):
        assert part in shown
    assert "(kept) [bold] [2Jhi" in shown
    assert "no run" in cli("show", "nonsense").err


def test_the_command_line_scores_a_stored_run_as_the_app_did(node, cli):
    _, report = run(riskwake.watch(chain(node("a"), node("b", faulty()))))
    riskwake.flush()
    Path("runs.jsonl").write_text(cli("export").out)
    (scored,) = cli("score", "runs.jsonl", "--json").lines
    assert scored["steps"] == [step.model_dump(mode="json") for step in report.steps]


def test_an_inner_watched_graph_keeps_its_privacy(node):
    inner = riskwake.watch(chain(node("nurse", sure("SECRET-DIAGNOSIS"))), content=False)

    def outer(state):
        inner.invoke({"log": []})
        return {"log": ["done"]}

    run(riskwake.watch(chain(outer), store="outer.db"))
    riskwake.flush()
    assert "SECRET-DIAGNOSIS" not in "".join(sqlite3.connect("outer.db").iterdump())


@pytest.mark.parametrize(
    "privacy", [{"content": False}, {"redact": lambda text: text.replace("4111222", "…")}]
)
def test_an_inner_graphs_privacy_covers_refused_calls_reasons_and_corrections(pay, privacy):
    cards = iter([5, 4111222])

    def script(prompt):
        return "4111222" if tool_results(prompt) else calling("pay", amount=next(cards))

    inner = riskwake.watch(create_agent(Scripted(script=script), [pay]), **privacy)

    def outer(state):
        raise ValueError(inner.invoke({"messages": "Pay."})["messages"][-1].text)

    app = recovering(
        chain(outer),
        tools={"pay": "once"},
        policy=from_the_start,
        correction="quote",
        max_attempts=1,
    )
    with riskwake.capture() as reports, pytest.raises(ValueError, match="4111222"):
        app.invoke({"log": []})
    riskwake.flush()
    assert reports[0].attempts[1].effects[0].arguments == {"amount": 4111222}
    assert b"4111222" not in b"".join(path.read_bytes() for path in Path(".riskwake").iterdir())
