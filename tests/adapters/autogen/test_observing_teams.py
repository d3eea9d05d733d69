import asyncio
import copy
import inspect
import json
import os
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import teams
from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
)
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, FunctionCall
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.models.replay import ReplayChatCompletionClient
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from teams import TASK, Cast, Scripted, call, parents, run, said, saying, text_of, unsure

import riskwake

pytestmark = pytest.mark.anyio


async def test_the_watched_team_is_the_same_team():
    agent = AssistantAgent("a", ReplayChatCompletionClient(["one", "two"]))
    team = RoundRobinGroupChat([agent], max_turns=1)
    app = riskwake.watch(riskwake.watch(team, app="first"), app="second")

    assert isinstance(app, RoundRobinGroupChat)
    assert app.dump_component() == team.dump_component()
    assert inspect.signature(app.run_stream) == inspect.signature(team.run_stream)
    assert (await run(app))[1].run.app == "second"
    with riskwake.capture() as reports:
        assert said(await team.run()) == ["a:two"]
    assert (reports, await app.save_state()) == ([], await team.save_state())


async def test_a_deep_copy_of_a_watched_agent_is_watched_and_has_its_own_state():
    template = riskwake.watch(Cast().agent("a"), app="copied")
    _, report = await run(copy.deepcopy(template))
    assert (report.run.app, await template.model_context.get_messages()) == ("copied", [])


def test_an_unsupported_object_is_told_what_is_supported():
    with pytest.raises(riskwake.InputError, match=r"LangGraph.*AutoGen.*riskwake\.Agents"):
        riskwake.watch(Scripted(None))


async def test_autogens_own_refusals_stand():
    app = teams.recovering(teams.round_robin(Cast()))
    for task in (7, []):
        with pytest.raises(ValueError, match="Task"):
            await app.run(task=task)
    assert len((await app.run(task=TASK)).messages) == 4


async def test_parents_are_the_new_messages_and_the_agents_own_last_turn():
    team = RoundRobinGroupChat(Cast().agents(), max_turns=4)
    _, report = await run(riskwake.watch(team))
    assert parents(report) == [
        ("user", ""),
        ("a", "user"),
        ("b", "a user"),
        ("c", "a b user"),
        ("a", "a b c"),
    ]
    assert (report.run.task, report.attempts[0].tokens) == (TASK, 40)


async def test_graph_flow_broadcasts_but_parallel_siblings_do_not_see_each_other():
    _, report = await run(riskwake.watch(teams.fan_out(Cast())))
    assert sorted(parents(report))[1:4] == [("b", "a user"), ("c", "a user"), ("d", "a b c user")]


async def test_a_message_filter_narrows_the_edges():
    a, b, c = Cast().agents()
    only_b = MessageFilterConfig(per_source=[PerSourceFilter(source="b")])
    team = RoundRobinGroupChat([a, b, MessageFilterAgent("c", c, only_b)], max_turns=3)
    assert parents((await run(riskwake.watch(team)))[1])[3:] == [("c", "b")]


async def test_each_message_of_the_orchestrator_is_a_step():
    result, report = await run(riskwake.watch(teams.magentic(Cast())))
    assert [f"{step.agent}:{step.content}" for step in report.messages] == said(result)
    assert parents(report)[4] == ("MagenticOneOrchestrator", "MagenticOneOrchestrator a")


async def test_tool_results_and_errors_answer_their_calls():
    def divide(by: int) -> float:
        return 6 / by

    calls = [
        call("divide", by=2),
        call("divide", by=0),
        call("lost"),
        FunctionCall("4", "{", "divide"),
    ]
    a = AssistantAgent("a", Scripted(lambda prompt: saying(calls)), tools=[divide])
    _, report = await run(riskwake.watch(RoundRobinGroupChat([a, Cast().agent("b")], max_turns=2)))

    results = {step.answers.id: step for step in report.messages if step.kind == "tool"}
    assert [results[c.id].error for c in calls] == [None, "ToolError", "ToolError", "ToolError"]
    assert (results[calls[0].id].content, report.messages[1].tool_calls[0].arguments) == (
        "3.0",
        {"by": 2},
    )
    assert [step.parents for step in report.steps[2:]] == [(1,)] * 4 + [(0, 2, 3, 4, 5)]


async def test_an_agent_used_as_a_tool_is_traced_within_the_call():
    boss = AssistantAgent(
        "boss",
        Scripted(lambda prompt: saying([call("helper", task="Help.")])),
        tools=[AgentTool(Cast().agent("helper"))],
    )
    _, report = await run(riskwake.watch(boss))
    assert parents(report)[2:] == [("helper", "boss"), ("helper", "boss helper")]
    assert [step.kind for step in report.steps] == ["user", "agent", "agent", "tool"]


async def test_an_agents_exception_reaches_the_caller_as_autogen_raises_it():
    with riskwake.capture() as reports, pytest.raises(RuntimeError, match="Traceback"):
        await riskwake.watch(teams.nested(Cast(c=teams.raising))).run(task=TASK)
    assert [(s.agent, s.error) for s in reports[0].messages[3:]] == [("c", "ValueError")]
    assert reports[0].outcome.reason == f"ValueError: {teams.REASON}"


async def test_a_single_agent_is_watched_through_on_messages_too():
    app = teams.recovering(Cast(a=unsure).agent("a"))
    with riskwake.capture() as reports:
        response = await app.on_messages(
            [TextMessage(content=TASK, source="user")], CancellationToken()
        )
    assert (response.chat_message.content, reports[0].recovered) == ("right", True)


async def test_each_message_is_a_span_of_one_trace(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    await run(riskwake.watch(teams.round_robin(Cast())))
    riskwake.flush()

    spans = exporter.get_finished_spans()
    *steps, root = (span for span in spans if span.instrumentation_scope.name == "riskwake")
    assert all(span.parent == root.context for span in steps)
    assert [len(span.links) for span in steps] == [0, 1, 2, 3]


async def test_a_conversation_lasts_until_the_team_is_reset():
    app = riskwake.watch(teams.round_robin(Cast(c=unsure)))
    (_, first), (_, second) = await run(app), await run(app)
    await app.reset()
    _, third = await run(app)
    with riskwake.identify(conversation_id="mine"):
        _, named = await run(app)

    assert first.run.conversation_id == second.run.conversation_id != third.run.conversation_id
    assert named.run.conversation_id == "mine"


async def test_confidence_is_asked_for_and_kept_out_of_the_conversation():
    def honest(prompt):
        assert "<confidence>" in prompt[-1].content
        return 'fine <confidence>0.4</confidence> <accept from="a">0.1</accept>'

    cast = Cast(a=honest, b=honest, c=honest)
    app = riskwake.watch(teams.round_robin(cast), signals=["confidence"])
    result, report = await run(app)
    assert (said(result)[2], report.steps[2].local) == ("b:fine", pytest.approx(0.6))
    assert [edge.acceptance for edge in report.messages[2].edges] == [None, 0.1]
    assert "confidence" not in str(await app.save_state())


async def test_structured_and_streamed_replies_are_not_asked_for_confidence():
    class Total(BaseModel):
        total: int

    cast = Cast(a=lambda prompt: '{"total": 3}')
    agents = [cast.agent("a", output_content_type=Total), cast.agent("b", model_client_stream=True)]
    for agent in agents:
        _, report = await run(riskwake.watch(agent, signals=["confidence"]))
        assert len(report.steps) == 2
    assert not any("confidence" in text_of(prompt) for _, prompt in cast.prompts)


async def test_a_client_that_wraps_another_makes_one_step():
    agent = AssistantAgent("a", ChatCompletionCache(Scripted(lambda prompt: "fine")))
    assert len((await run(riskwake.watch(agent)))[1].steps) == 2


async def test_many_teams_at_once_do_not_mix():
    async def slow(prompt):
        await asyncio.sleep(0)
        return unsure(prompt)

    casts = [Cast(b=slow) for _ in range(8)]
    runs = await asyncio.gather(*(run(teams.recovering(teams.round_robin(c))) for c in casts))
    assert {
        (cast.asked, report.recovered) for cast, (_, report) in zip(casts, runs, strict=True)
    } == {("a b c b c", True)}


def test_a_tracer_that_patched_autogen_first_keeps_working():
    program = """
import asyncio
from openinference.instrumentation.autogen_agentchat import AutogenAgentChatInstrumentor
from opentelemetry.sdk.trace import TracerProvider
AutogenAgentChatInstrumentor().instrument(tracer_provider=TracerProvider())
from teams import *
from riskwake.testing import strict
cast = Cast(paying=True, b=unsure)
with strict():
    app = recovering(round_robin(cast), tools={"pay_b": "once", "pay_c": "once"})
    print(asyncio.run(run(app))[1].recovered, *cast.paid)
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.stdout.split() == [b"True", b"a", b"b", b"c"], done.stderr


class Endpoint(BaseHTTPRequestHandler):
    """Speaks OpenAI's protocol. The model `picky` refuses logprobs."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tokens = [{"token": t, "logprob": -2, "top_logprobs": []} for t in ("fi", "ne")]
        status, kind = 200, "application/json"
        if request.get("logprobs") and request["model"] == "picky":
            status, body = 400, json.dumps({"error": {"message": "logprobs is not supported"}})
        elif request.get("stream"):
            choices = [
                {"delta": {"content": t["token"]}, "logprobs": {"content": [t]}} for t in tokens
            ]
            choices[-1]["finish_reason"] = None
            choices.append({"delta": {}, "finish_reason": "stop"})
            chunks = (json.dumps({"model": "m", "choices": [{"index": 0, **c}]}) for c in choices)
            kind, body = "text/event-stream", "".join(f"data: {c}\n\n" for c in (*chunks, "[DONE]"))
        else:
            choice = {"message": {"role": "assistant", "content": "fine"}, "finish_reason": "stop"}
            choice["logprobs"] = {"content": tokens} if request.get("logprobs") else None
            body = json.dumps({"model": request["model"], "choices": [choice]})
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("example", ["autogen_team", "plain_loop"])
def test_the_examples_run_on_an_endpoint(endpoint, example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [example, "--tasks=1", "--model=m", "--base-url", endpoint])
    runpy.run_module(example, run_name="__main__")
    out = capsys.readouterr().out
    assert ("agent_0  risk 0.86  fine" in out, out.count("Rolling back")) == (True, 2)


@pytest.mark.parametrize(
    ("model", "signals", "streams", "expected"),
    [
        ("m", ["logprobs"], False, "msp"),
        ("m", [], False, None),
        ("picky", ["logprobs"], False, None),
        ("m", ["logprobs"], True, None),
    ],
)
async def test_logprobs_come_from_the_openai_client_when_asked(
    endpoint, model, signals, streams, expected
):
    client = OpenAIChatCompletionClient(
        model=model, base_url=endpoint, api_key="none", model_info=Scripted.model_info
    )
    agent = AssistantAgent("a", client, model_client_stream=streams)
    result, report = await run(riskwake.watch(agent, signals=signals))
    await client.close()
    assert (said(result)[1], report.messages[1].model) == ("a:fine", model)
    assert (report.messages[1].signals and report.steps[1].signal) == expected


def test_the_doctor_names_what_stands_in_the_way(cli, tmp_path):
    (tmp_path / "sick_team.py").write_text(
        "from autogen_agentchat.agents import CodeExecutorAgent, UserProxyAgent\n"
        "from teams import *\n"
        "agents = [*Cast(paying=True).agents('ab'), UserProxyAgent('ann')]\n"
        "agents.append(CodeExecutorAgent('runner', None, approval_func=print))\n"
        "app = recovering(RoundRobinGroupChat(agents), tools={'pay_a': 'once'})\n"
    )
    out = cli("doctor", "sick_team:app").out
    for finding in (
        "autogen-agentchat 0.7.5 is a tested version",
        "Traced: a, ann, b, runner.",
        "Scripted gives no signal",
        "Tool pay_a: once",
        "Tool pay_b is undeclared",
        "ann asks a person",
        "runner asks for approvals",
    ):
        assert finding in out
