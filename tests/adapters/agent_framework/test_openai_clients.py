"""The framework's two OpenAI clients, against a mock that keeps the providers' rules."""

import json

import provider_wires as wires
import pytest
from agent_framework import Agent, AgentSession
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from openai import AsyncOpenAI
from provider_wires import Refused, Say
from pydantic import BaseModel
from workflows import finish, reported, said, sequential, watch

import riskwake
from providers import REASON, Mock, search, searching

pytestmark = pytest.mark.anyio


class Responses(wires.Responses):
    def reply(self, path, body, say):
        kind, data = super().reply(path, body, say)
        if say.tool and body.get("stream"):
            at = {"output_index": 0, "item_id": "fc_1", "delta": json.dumps(wires.ARGUMENTS)}
            _, delta = wires.events({"type": "response.function_call_arguments.delta", **at})
            data = data.replace(b"event: response.completed", delta + b"event: response.completed")
        if "message.output_text.logprobs" in body.get("include", ()):
            tokens = json.dumps([{**token, "bytes": []} for token in wires.tokens_of(say)]).encode()
            for key in (b'"annotations": []', b'"type": "response.output_text.delta"'):
                data = data.replace(key, key + b', "logprobs": ' + tokens)
        return kind, data


APIS = {
    "chat": (OpenAIChatCompletionClient, wires.Chat),
    "responses": (OpenAIChatClient, Responses),
}


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def connect(request):
    opened = []

    def connect(api, script, wire=None, model="gpt-4o", **options):
        kind, usual = APIS[api]
        mock = Mock(f"framework-{len(opened)}", (wire or usual)(), script)
        opened.append(AsyncOpenAI(api_key="fake", base_url=mock.url, max_retries=0))
        client = kind(model=model, async_client=opened[-1])
        return mock, Agent(client, "Be brief.", name="a", **{"tools": search, **options})

    yield connect
    for client in opened:
        await client.close()


def check(input, output):
    return said(output)[-1] == "right" or riskwake.Failed(REASON)


async def test_a_repair_makes_one_request_and_the_next_turn_holds_no_trace(api, stream, connect):
    mock, bare = connect(api, searching())
    app, session = watch(bare, check, ["logprobs"]), bare.create_session()
    result, report = await reported(lambda: app.run("Go.", session=session, stream=stream))

    assert (result.text, [seen.corrected for seen in mock.seen]) == ("right", [False, False, True])
    assert "Be brief." in json.dumps(mock.seen[-1].body)
    last = report.messages[-1]
    assert (last.model, last.signals.mean_logprob, mock.refused) == ("gpt-4o", -0.2, [])
    assert report.messages[1].tool_calls[0].arguments == wires.ARGUMENTS
    assert "logprobs" not in json.dumps(session.to_dict())

    await finish(bare.run("More.", session=session, stream=stream))
    remembered = json.dumps(mock.seen[-1].turns)
    assert ["right" in remembered, "wrong" in remembered, REASON in remembered] == [1, 0, 0]


async def test_a_workflow_is_repaired(api, stream, connect):
    first, a = connect(api, lambda seen: Say("a is fine"))
    _, b = connect(api, searching())
    b.name = "b"
    app = watch(sequential([a, b]), check, stream="hold")
    assert said(await finish(app.run("Go.", stream=stream))) == ["a is fine", "right"]
    assert len(first.seen) == 1


async def test_confidence_is_asked_for_and_taken_out(api, connect):
    _, bare = connect(api, searching(0), default_options={"store": False})
    session = bare.create_session()
    app = riskwake.watch(bare, signals=["confidence"])
    result, report = await reported(lambda: app.run("Go.", session=session))
    assert (result.text, report.messages[-1].signals.confidence) == ("wrong", 0.9)
    assert "confidence" not in json.dumps(session.to_dict())


async def test_structured_output_keeps_its_value_through_a_repair(api, stream, connect):
    class Total(BaseModel):
        total: int

    _, bare = connect(api, lambda seen: Say(json.dumps({"total": 73 if seen.corrected else 173})))
    app = watch(bare, lambda _, output: output.value.total == 73 or riskwake.Failed(REASON))
    result = await finish(app.run("Go.", options={"response_format": Total}, stream=stream))
    assert result.value == Total(total=73)


async def test_a_provider_that_refuses_what_was_added_is_asked_plain(stream, connect):
    mock, bare = connect("chat", searching(), wires.Mistral, model=f"mistral-{stream}")
    result, _ = await reported(lambda: watch(bare, check, ["logprobs"]).run("Go.", stream=stream))
    assert (result.text, mock.refused) == ("right", ["Extra inputs are not permitted"])


@pytest.mark.parametrize(("status", "requests"), [(401, 2), (429, 3)])
async def test_an_outage_resumes_at_the_failed_call_and_a_bad_key_is_not_retried(
    status, requests, stream, connect, monkeypatch
):
    def script(seen):
        if len(mock.seen) == 2:
            raise Refused("no", status)
        return Say("right") if seen.results else Say(tool="search")

    monkeypatch.setattr("riskwake.recover.recoverer._FIRST_WAIT_SECONDS", 0.001)
    mock, bare = connect("chat", script)
    running = finish(watch(bare, check).run("Go.", stream=stream))
    if status == 401:
        with pytest.raises(ChatClientException):
            await running
    else:
        assert (await running).text == "right"
    assert [len(seen.turns) for seen in mock.seen] == [2, 4, 4][:requests]


async def test_a_refusal_is_the_steps_error(api, connect):
    _, bare = connect(api, lambda seen: Say("I cannot.", finish="refused"))
    _, report = await reported(lambda: riskwake.watch(bare).run("Go."))
    assert (report.messages[-1].content, report.messages[-1].error) == ("I cannot.", "Refusal")


async def test_what_the_provider_keeps_or_runs_is_not_sent_twice(connect):
    mock, bare = connect("responses", searching(0))
    session = AgentSession(service_session_id="conv_1")
    _, report = await reported(lambda: watch(bare, check).run("Go.", session=session))
    assert "the provider keeps" in report.attempts[0].rollback.reason

    hosted = OpenAIChatClient.get_mcp_tool(name="bank", url=mock.url)
    _, report = await reported(lambda: watch(bare, check).run("Go.", tools=hosted))
    assert [barrier.name for barrier in report.attempts[0].rollback.barriers] == ["remote_mcp"]
    assert len(mock.seen) == 2


async def test_a_late_repair_needs_nothing_of_the_process_that_ran(api, connect, monkeypatch):
    monkeypatch.setattr("riskwake.monitor.live.late_record._in_process.put", lambda *_: None)
    mock, bare = connect(
        api, searching(), default_options={"logprobs": True} if api == "chat" else {}
    )
    app, session = watch(bare, None, late=True), bare.create_session()
    first, report = await reported(lambda: app.run("Go.", session=session))
    name = first.response_id if api == "responses" else report.run_id
    result = await riskwake.arepair(app, name, reason=REASON)
    assert (result.text, len(mock.seen)) == ("right", 3)
