"""Which foreign spans are steps, and what is said of those that are not understood."""

import json
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub
from traffic import PROTOBUF, Trace, said, serving, team_run

from riskwake.formats.files import read_recordings
from riskwake.formats.otlp import protobuf
from riskwake.formats.span_file import recordings_of

KIND = "openinference.span.kind"


def contents(trace):
    (recording,) = recordings_of(trace.spans)
    return [step.content for step in recording.steps]


def node(name, given, update):
    held = {"input.value": json.dumps(given), "output.value": json.dumps(update)}
    known = {
        "metadata": json.dumps({"langgraph_node": name}),
        "output.mime_type": "application/json",
    }
    return name, {KIND: "CHAIN", **held, **known}


STATE = {"messages": [{"type": "ai", "content": "Done.", "id": "a-long-enough-id"}], "n": 1}
NO_STEPS = {
    "an empty update": node("gate", STATE, {"messages": [], "jump_to": None}),
    "a route": node("gate", STATE, {"graph": None, "update": None, "goto": "next"}),
    "the state, handed on": node("gate", STATE, STATE),
    "middleware's count": node("Limit.after_model", STATE, {"n": 2}),
    "a parser": ("ToolsAgentOutputParser", {KIND: "AGENT", "output.value": "Done."}),
    "a chain's link": (
        "format_agent_input",
        {"langfuse.observation.type": "agent", "langfuse.observation.output": "x"}
        | {"langfuse.observation.metadata.tags": '["seq:step:1"]'},
    ),
    "an embedding": ("call", {"gen_ai.request.model": "text-embedding-3", "gen_ai.prompt": "x"}),
    "one as a generation": ("OpenAI-embedding", {"langfuse.observation.type": "generation"}),
}


@pytest.mark.parametrize("kind", NO_STEPS)
def test_plumbing_is_no_step(kind):
    trace, (name, attributes) = Trace(), NO_STEPS[kind]
    trace.chat("a", "Done.")
    trace.span(attributes, name=name)
    assert contents(trace) == ["Done."]


def test_a_node_is_a_step_for_what_it_changed_and_for_tools_without_a_span():
    trace = Trace()
    refused = [
        {"type": "tool", "name": n, "content": "no such tool", "status": "error"} for n in "xy"
    ]
    for name, attributes in (
        node("add", STATE, STATE | {"n": 2}),
        node("tools", STATE, {"messages": refused}),
    ):
        trace.span(attributes, name=name)
    assert [(s.kind, s.agent, s.content, s.error) for s in recordings_of(trace.spans)[0].steps] == [
        ("agent", "add", '{"n": 2}', None),
        ("tool", "x", "no such tool", "error"),
        ("tool", "y", "no such tool", "error"),
    ]


@pytest.mark.parametrize(
    ("second", "steps"),
    [
        ({"name": "inner"}, 1),
        ({"name": "outer"}, 2),  # one tracer's, so two samples
        ({"name": "inner", "text": "No."}, 2),
        ({"name": "inner", "agent": "b"}, 2),
    ],
)
def test_calls_at_one_time_are_one_only_if_two_tracers_agree_on_them(second, steps):
    trace = Trace()
    outer = trace.chat("a", "Yes.", name="outer")
    del trace.history[1:]
    times = {"started_ns": outer.started_ns + 1, "ended_ns": outer.ended_ns - 1}
    trace.chat(**{"agent": "a", "text": "Yes.", **second, **times})
    assert len(contents(trace)) == steps


UNREAD = {
    "`acme.llm.output` holds an output": {"gen_ai.request.model": "m", "acme.llm.output": "A"},
    "`gen_ai.output.messages` holds JSON that is cut short": {
        "gen_ai.output.messages": '[{"role": "as'
    },
    "`gen_ai.input.messages` holds a part of the type 'smell'": {
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "smell"}]}]
    },
    "`llm.completions` holds a tool call in Python's notation": {
        "llm.completions": "ResponseFunctionToolCall(arguments='{}', name='stock')"
    },
    "`gen_ai.completion` holds JSON of an unknown shape": {"gen_ai.completion": '{"gens": ["A"]}'},
}


@pytest.mark.parametrize("cause", UNREAD)
def test_what_is_not_understood_is_said_once_and_counted(cause, caplog):
    trace = Trace()
    for _ in range(2):
        trace.span({"gen_ai.operation.name": "chat", **UNREAD[cause]})
    trace.span({"gen_ai.operation.name": "chat", "gen_ai.response.id": "content is off"})
    Path("spans").write_bytes(protobuf.encode(trace.spans))
    assert len(next(iter(list(read_recordings(Path("spans"))))).steps) == 3
    (warning,) = caplog.messages
    assert warning.startswith(f"not understood, 2 times: {cause}")


def test_an_output_that_repeats_the_prompt_is_read_for_the_reply():
    trace = Trace()
    output = [said("user", "Q"), said("assistant", "A"), said("assistant", "another choice")]
    trace.span({"gen_ai.operation.name": "chat", "gen_ai.output.messages": output})
    assert contents(trace) == ["A"]


def test_a_model_named_on_every_span_makes_none_a_call_and_a_tools_parts_are_one_step():
    trace = Trace()
    stamp = {"gen_ai.provider.name": "acme", "gen_ai.request.model": "small"}
    trace.span(stamp)
    trace.span(stamp | {"gen_ai.response.id": "r1"})
    tool = trace.span(stamp | {"gen_ai.tool.call.id": "c1", "tool_name": "shell"})
    trace.span(stamp, parent_id=tool.id)
    trace.span(stamp | {"gen_ai.tool.call.id": "c1"}, parent_id=tool.id, error="exit 1")
    (recording,) = recordings_of(trace.spans)
    assert [(step.agent, step.content) for step in recording.steps] == [
        ("shop", None),
        ("shell", "exit 1"),
    ]


def test_an_operation_of_a_librarys_own_is_a_call_if_it_has_a_calls_attributes():
    trace = Trace()
    own = {"gen_ai.operation.name": "call_llm", "gen_ai.request.model": "small"}
    calls = json.dumps([{"tool.name": "stock", "tool.args": {"item": "lamp"}}])
    trace.span(own | {"gen_ai.usage.output_tokens": 5, "gen_ai.output": calls})
    trace.span(own | {"gen_ai.operation.name": "plan"})
    (step,) = recordings_of(trace.spans)[0].steps
    assert [(call.name, call.arguments) for call in step.tool_calls] == [
        ("stock", {"item": "lamp"})
    ]


def test_what_adk_leaves_out_is_unknown_and_hides_no_task():
    trace = Trace()
    off = {f"gcp.vertex.agent.{key}": "{}" for key in ("llm_request", "tool_response")}
    outer = trace.span(off | {"gen_ai.request.model": "small"})
    outer.ended_ns = trace.chat("clerk", "I will look.", parent_id=outer.id).ended_ns
    trace.span(off | {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "stock"})
    assert contents(trace) == ["I will look.", None]
    assert recordings_of(trace.spans)[0].run.task == "What do three widgets cost?"


@pytest.mark.parametrize("in_trace", [True, False])
def test_a_log_that_names_no_span_is_counted_and_fails_no_file(in_trace, caplog):
    trace = team_run()
    name = {"key": "otel.event.name", "value": {"stringValue": "gen_ai.user.message"}}
    record = {"traceId": trace.id * in_trace, "attributes": [name], "body": {"stringValue": "Hi"}}
    Path("spans").write_bytes(protobuf.encode(trace.spans))
    Path("logs").write_text(
        json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
    )
    (recording,) = read_recordings(Path("spans"), Path("logs"))
    assert len(recording.steps) == 3
    assert caplog.messages == ["not understood, once: a `gen_ai.user.message` log names no span"]


def test_only_short_labels_of_the_apps_own_are_metadata():
    trace = team_run()
    theirs = {"http.url": "u", "api_key": "k", "question": "q", "note": "x" * 300}
    trace.spans[-1].attributes = {"tenant": 7, **theirs} | {f"k{n}": n for n in range(99)}
    metadata = recordings_of(trace.spans)[0].run.metadata
    assert (metadata["tenant"], len(metadata), metadata.keys() & theirs) == ("7", 32, set())


def evaluation(trace, name, **verdict):
    request = ExportLogsServiceRequest()
    records = request.resource_logs.add().scope_logs.add().log_records
    records.add(body={"string_value": "an app's own log"})
    record = records.add(trace_id=bytes.fromhex(trace.id), span_id=bytes.fromhex(trace.root_id))
    fields = {"event.name": "gen_ai.evaluation.result", "gen_ai.evaluation.name": name}
    for key, value in (
        fields | {f"gen_ai.evaluation.score.{k}": v for k, v in verdict.items()}
    ).items():
        record.attributes.add(
            key=key, value={"string_value" if isinstance(value, str) else "double_value": value}
        )
    return request.SerializeToString()


EVALUATIONS = [
    ([("correct", {"value": 0.2})], False),
    ([("correct", {"value": 4, "label": "pass"})], True),
    ([("correct", {"label": "Incorrect"}), ("tone", {"value": 1})], False),
    ([("tone", {"value": 1}), ("correct", {"label": "fail"})], False),
    ([("toxicity", {"value": 0}), ("stars", {"value": 4})], None),
]


def test_evaluations_are_outcomes_and_the_server_counts_what_it_cannot_read(tmp_path, caplog):
    with serving(store=f"sqlite:///{tmp_path}/runs.db", grpc_port=0) as server:
        before = server.metric("riskwake_unread_spans_total")
        for given, success in EVALUATIONS:
            trace = team_run()
            first, *rest = bodies = [evaluation(trace, name, **verdict) for name, verdict in given]
            assert server.post("/v1/logs", content=first, headers=PROTOBUF).content == b""
            server.export(trace)
            for body in rest:
                server.post("/v1/logs", content=body, headers=PROTOBUF).raise_for_status()
            assert (server.run(trace.id)["outcome"] or {}).get("success") == success
            logs = [span for body in bodies for span in protobuf.decode_logs(body)]
            assert recordings_of([*logs, *trace.spans])[0].success == success

        with grpc.insecure_channel(
            f"127.0.0.1:{server.grpc_port}", [("grpc.enable_http_proxy", 0)]
        ) as channel:
            request = ExportLogsServiceRequest.FromString(evaluation(trace, "kind", label="fail"))
            assert not LogsServiceStub(channel).Export(request).HasField("partial_success")
        assert server.run(trace.id)["outcome"]["reason"] == "kind: fail"

        strange = Trace()
        strange.span({"acme.chat": json.dumps([said("user", "Hi")])})
        server.export(strange)
        assert server.metric("riskwake_unread_spans_total") == before + 3
    assert "`acme.chat` holds messages, in an unknown dialect" in caplog.text
