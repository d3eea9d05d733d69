"""The shapes that foreign spans and their files come in."""

import gzip
import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from traffic import Trace, said, team_run

from riskwake.formats.files import read_recordings
from riskwake.formats.otlp import json as otlp_json
from riskwake.formats.otlp import protobuf
from riskwake.formats.span_file import recordings_of
from riskwake.model.errors import InputError

CHAT = {"gen_ai.operation.name": "chat"}


def steps_of(trace):
    (recording,) = recordings_of(trace.spans)
    return recording.steps


def parents_of(trace):
    steps = steps_of(trace)
    agents = {step.id: step.agent for step in steps}
    return {step.agent: [agents[edge.parent] for edge in step.edges] for step in steps}


def as_json(spans, **options):
    return MessageToDict(ExportTraceServiceRequest.FromString(protobuf.encode(spans)), **options)


def framed(spans):
    return len(body := protobuf.encode(spans)).to_bytes(4) + body


SAVED = {
    "gzipped protobuf": lambda s: gzip.compress(protobuf.encode(s)),
    "joined protobuf": lambda s: protobuf.encode(s[2:]) + protobuf.encode(s),
    "the Collector's protobuf": lambda s: framed(s[:2]) + framed(s[2:]),
    "lines": lambda s: "\n".join(json.dumps(as_json([span])) for span in reversed(s)).encode(),
    "a blank line first": lambda s: b"\n" + json.dumps(as_json(s), indent=2).encode(),
    "a list, in UTF-16": lambda s: json.dumps([as_json(s[:1]), as_json(s[1:])]).encode("utf-16"),
    "snake case": lambda s: json.dumps(as_json(s, preserving_proto_field_name=True)).encode(),
    "logs among them": lambda s: f'{{"resourceLogs": []}}\n{json.dumps(as_json(s))}'.encode(),
    "enums as strings": lambda s: json.dumps(as_json(s)).replace("STATUS_CODE_ERROR", "2").encode(),
    "Tempo": lambda s: json.dumps({"batches": as_json(s)["resourceSpans"]}).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_is_recognised_by_its_content(cli, form):
    trace = team_run(error="no")
    Path("plain").write_bytes(protobuf.encode(trace.spans))
    Path("saved").write_bytes(SAVED[form](trace.spans))
    assert list(read_recordings(Path("saved"))) == list(read_recordings(Path("plain")))
    assert cli("import", "saved").lines == cli("import", "plain").lines
    assert [(each["run_id"], each["steps"]) for each in cli("locate", "saved", "--json").lines] == [
        (trace.id, [1])
    ]


def test_a_run_that_a_rotation_split_between_files_is_one_run():
    spans = team_run(error="no").spans
    Path("old").write_bytes(framed(spans[:2]))
    Path("new").write_text(json.dumps(as_json(spans[2:])))
    assert list(read_recordings(Path("new"), Path("old"))) == recordings_of(spans)


def test_the_limit_on_a_batch_is_none_on_a_file_of_batches(monkeypatch):
    monkeypatch.setattr("riskwake.formats.otlp.span.MAX_SPANS_AT_ONCE", 2)
    spans = team_run().spans
    Path("joined").write_bytes(b"".join(protobuf.encode([span]) for span in spans))
    assert list(read_recordings(Path("joined"))) == recordings_of(spans)


def test_the_sdks_console_output_is_read(cli):
    span = (
        TracerProvider().get_tracer("t").start_span("x", attributes=team_run().spans[1].attributes)
    )
    span.end()
    Path("console.log").write_text(span.to_json() + "\n" + span.to_json())
    (run,) = cli("score", "console.log", "--json").lines
    assert (run["run_id"], len(run["steps"])) == (f"{span.context.trace_id:032x}", 1)
    Path("console.log").write_text(span.to_json() + "\nThe answer is 12.\n")
    assert "it begins 'The answer is 12.'" in cli("score", "console.log").err


def test_the_consoles_logs_give_their_span_its_content():
    span = TracerProvider().get_tracer("t").start_span("x", attributes=CHAT)
    span.end()
    log = json.loads(span.to_json())["context"] | {"severity_number": 9}
    choice = log | {"event_name": "gen_ai.choice", "body": {"message": {"content": "A"}}}
    Path("log").write_text(json.dumps(log | {"body": "Hi"}) + json.dumps(choice) + span.to_json())
    assert [step.content for step in next(read_recordings(Path("log"))).steps] == ["A"]


def test_langsmiths_bytes_and_the_names_that_its_server_also_takes():
    trace = Trace()
    trace.span({"langsmith.span.kind": "LLM", "gen_ai.prompt.0.content": "Q", "output.value": "?"})
    request = ExportTraceServiceRequest.FromString(protobuf.encode(trace.spans))
    request.resource_spans[0].scope_spans[0].spans[0].attributes[-1].value.bytes_value = b'"A"'
    for spans in (
        protobuf.decode(request.SerializeToString()),
        otlp_json.spans(MessageToDict(request)),
    ):
        (recording,) = recordings_of(spans)
        assert (recording.run.task, recording.steps[0].content) == ("Q", "A")


def test_a_file_with_nothing_to_score_or_cut_short_says_so(cli):
    trace = Trace()
    trace.span({"http.route": "/"})
    Path("web.pb").write_bytes(protobuf.encode(trace.spans))
    Path("cut.pb").write_bytes(protobuf.encode(team_run().spans)[:-9])
    assert "web.pb: nothing to score: of its 1 spans" in cli("score", "web.pb").err
    assert "cut.pb: is cut short" in cli("score", "cut.pb").err


OLD_AND_NEW = {
    "structured": (
        {**CHAT, "gen_ai.input.messages": [said("user", "Q")]}
        | {"gen_ai.output.messages": [said("assistant", "A")], "gen_ai.usage.output_tokens": 3},
        [],
    ),
    "numbered": (
        {"llm.request.type": "chat", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Q"}
        | {"gen_ai.completion.0.content": "A", "gen_ai.usage.completion_tokens": 3},
        [],
    ),
    "content events": (
        {"gen_ai.request.model": "m", "gen_ai.usage.completion_tokens": 3},
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": '[{"role": "user", "content": "Q"}]'}),
            ("gen_ai.content.completion", {"gen_ai.completion": "A"}),
        ],
    ),
    "events in an attribute": (
        {**CHAT, "gen_ai.usage.output_tokens": 3}
        | {
            "events": '[{"event.name": "gen_ai.user.message", "content": "Q"},'
            '{"event.name": "gen_ai.choice", "index": 0, "message": {"content": "A"}}]'
        },
        [],
    ),
    "message events": (
        {**CHAT, "gen_ai.usage.output_tokens": 3},
        [("gen_ai.user.message", {"content": "Q"}), ("gen_ai.choice", {"message": "A"})],
    ),
}


@pytest.mark.parametrize("era", OLD_AND_NEW)
def test_each_era_of_the_genai_conventions(era):
    trace, (attributes, events) = Trace(), OLD_AND_NEW[era]
    trace.span(attributes, events=events)
    ((run, (step,)),) = [
        (r.run, r.steps) for r in recordings_of(protobuf.decode(protobuf.encode(trace.spans)))
    ]
    assert (run.task, step.content, step.output_tokens) == ("Q", "A", 3)


def flat(prefix, fields):
    return {"openinference.span.kind": "LLM"} | {prefix + k: v for k, v in fields.items()}


OUTPUT = "llm.output_messages.0.message."
CALL = {"tool_call.function.name": "find", "tool_call.function.arguments": '{"q": 1}'}
ONE_CALL = {
    "listed, and a part too": flat(f"{OUTPUT}tool_calls.0.", CALL)
    | flat(f"{OUTPUT}contents.0.", CALL | {"message_content.type": "tool_use"}),
    "OpenInference's legacy": flat(
        OUTPUT, {"function_call_name": "find", "function_call_arguments_json": '{"q": 1}'}
    ),
    "OpenAI's legacy": CHAT
    | {"gen_ai.completion": [{"function_call": {"name": "find", "arguments": '{"q": 1}'}}]},
}


@pytest.mark.parametrize("form", ONE_CALL)
def test_a_call_is_read_once_in_each_form(form):
    trace = Trace()
    trace.span(ONE_CALL[form])
    assert [call.signature for call in steps_of(trace)[0].tool_calls] == ['find({"q": 1})']


def test_completions_refusals_and_retrievals():
    trace = Trace()
    completion = {"prompts.0.prompt.text": "Q", "choices.0.completion.text": "A"}
    trace.span(flat("llm.", completion | {"token_count.completion": "3"}))
    trace.span(CHAT | {"gen_ai.completion": [{"content": None, "refusal": "I cannot."}]})
    trace.span({"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": "price"})
    (recording,) = recordings_of(trace.spans)
    completed, refused, retrieved = recording.steps
    assert (recording.run.task, completed.content, completed.output_tokens) == ("Q", "A", 3)
    assert (refused.content, retrieved.answers.arguments) == ("I cannot.", "price")


def test_redacted_or_cut_content_is_missing_not_empty_or_repeated(cli):
    trace, message = Trace(), "llm.output_messages.0.message."
    for _ in range(2):
        call = f"{message}tool_calls.0.tool_call.function."
        hidden = {f"{call}name": "find", f"{call}arguments": "__REDACTED__"}
        trace.span({"openinference.span.kind": "LLM", f"{message}content": "__REDACTED__"} | hidden)
        trace.span(
            {"openinference.span.kind": "TOOL", "tool.name": "find", "output.value": "__REDACTED__"}
        )
    trace.span({**CHAT, "gen_ai.output.messages": '[{"role": "assistant", "par'})
    assert [step.content for step in steps_of(trace)] == [None] * 5
    Path("spans").write_bytes(protobuf.encode(trace.spans))
    (run,) = cli("score", "spans", "--json").lines
    assert {step["signal"] for step in run["steps"]} == {"prior", "none"}


def agent_span(trace, name, **fields):
    return trace.span(
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, **fields
    )


def test_links_are_edges_and_an_app_that_links_gets_no_guesses():
    trace = Trace()
    left, right = agent_span(trace, "left"), agent_span(trace, "right")
    agent_span(trace, "join", links=[(trace.id, left.id), (trace.id, right.id)])
    assert parents_of(trace) == {"left": [], "right": [], "join": ["left", "right"]}


def test_without_evidence_steps_that_overlap_do_not_depend_on_each_other():
    trace = Trace()
    agent_span(trace, "first")
    left = agent_span(trace, "left")
    agent_span(trace, "right", started_ns=left.started_ns)
    assert parents_of(trace) == {"first": [], "left": ["first"], "right": ["first"]}


def test_edges_come_from_the_prompt_and_not_from_time():
    trace = Trace()
    trace.chat("planner", "First find the price of a widget.")
    trace.history[1:] = []
    trace.chat("critic", "The question is well posed.")
    trace.history[1:] = [said("user", "Follow this plan: First find the price of a widget. Go!")]
    trace.chat("worker", "4")
    assert parents_of(trace) == {"planner": [], "critic": [], "worker": ["planner"]}


def test_an_agent_span_names_the_calls_inside_it_even_across_a_missing_span():
    trace = Trace()
    inner = trace.span(CHAT, parent_id="f" * 16)
    agent_span(trace, "planner", started_ns=trace.began)
    assert [(step.id, step.agent) for step in steps_of(trace)] == [(inner.id, "planner")]


def test_a_chain_of_thousands_of_nested_spans_is_read():
    trace = Trace()
    span = trace.chat("deep", "hello", parent_id=f"{1:016x}")
    for depth in range(1, 3000):
        trace.span({}, id=f"{depth:016x}", parent_id=f"{depth + 1:016x}")
    assert [step.id for step in steps_of(trace)] == [span.id]


def test_damaged_bytes_are_read_or_refused_and_nothing_else():
    trace, rng = team_run(error="no"), random.Random(0)
    bodies = {
        protobuf: protobuf.encode(trace.spans),
        otlp_json: json.dumps(as_json(trace.spans)).encode(),
    }
    read = 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60)) * 3):
        for codec, body in bodies.items():
            damaged = bytearray(body)
            for _ in range(rng.randint(1, 3)):
                damaged[rng.randrange(len(body))] = rng.choice([*b'"{}[],0-', rng.randrange(256)])
            with suppress(InputError):
                read += len(recordings_of(codec.decode(bytes(damaged))))
    assert read > 30


FIELDS = st.sampled_from(
    "traceId spanId name status code links events attributes key value values stringValue "  # noqa: SIM905
    "intValue doubleValue boolValue arrayValue kvlistValue startTimeUnixNano".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(FIELDS, VALUES, max_size=2), st.dictionaries(FIELDS, VALUES, max_size=2))
def test_json_of_any_shape_is_read_or_refused(fields, value):
    attribute = {"key": "gen_ai.tool.name", "value": value}
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": [attribute], **fields}
    with suppress(InputError):
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
        assert len(recordings_of(otlp_json.decode(body.encode()))) == 1
