"""Pydantic AI's own OpenAI models, against a mock of each API."""

import asyncio

import provider_wires as wires
import pytest
from pydantic_ai import Agent, AgentRunResultEvent, PartDeltaEvent, PartStartEvent, TextPart
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.native_tools import MCPServerTool, WebSearchTool
from pydantic_ai.providers.openai import OpenAIProvider

import riskwake
from providers import REASON, Mock, search, searching
from riskwake import Recovery

pytestmark = pytest.mark.anyio

APIS = {"Chat": (wires.Chat, OpenAIChatModel), "Responses": (wires.Responses, OpenAIResponsesModel)}
each_api = pytest.mark.parametrize("api", APIS)


def agent_on(api, script=None, wire=None, **options):
    mock = Mock("pydantic", (wire or APIS[api][0])(), script or searching())
    model = APIS[api][1]("gpt-4o", provider=OpenAIProvider(mock.url, "fake"))
    return Agent(model, name="finder", instructions="Find it.", tools=[search], **options), mock


def is_right(input, result):
    return result.output == "right" or riskwake.Failed(REASON)


def repairing(agent, check=is_right, **recovery):
    return riskwake.watch(agent, check=check, recover=Recovery(**recovery))


def shown(events):
    """What a consumer that heeds withdrawals is left with."""
    standing = []
    for event in events:
        if getattr(event, "name", None) == "riskwake.withdrawn":
            del standing[event.kept_events :]
        else:
            standing.append(event)
    return standing


def words(events):
    parts = [e.part for e in events if isinstance(e, PartStartEvent)]
    deltas = [
        getattr(e.delta, "content_delta", "") for e in events if isinstance(e, PartDeltaEvent)
    ]
    return "".join([part.content for part in parts if isinstance(part, TextPart)] + deltas)


async def streamed(agent):
    async with agent.run_stream_events("Go.") as stream:
        events = [event async for event in stream]
        assert isinstance(events[-1], AgentRunResultEvent)
        assert stream.all_messages() == events[-1].result.all_messages()
    return events


@each_api
async def test_a_repair_makes_one_more_request_and_leaves_no_trace(api):
    agent, mock = agent_on(api)
    watched = repairing(agent)
    result = await watched.run("Go.")
    assert (result.output, [seen.corrected for seen in mock.seen]) == (
        "right",
        [False, False, True],
    )
    await agent.run("More.", message_history=result.all_messages())
    assert not mock.seen[-1].corrected


@each_api
@pytest.mark.parametrize("stream", ["hold", "live"])
async def test_a_stream_ends_as_if_the_first_attempt_had_been_right(api, stream):
    agent, mock = agent_on(api)
    bare = await streamed(agent)
    events = await streamed(repairing(agent, **({"stream": stream} if stream == "hold" else {})))
    assert ("wrong" in words(events)) == (stream == "live")
    assert (words(shown(events)), len(mock.seen)) == ("right", 5)
    assert list(map(type, shown(events))) == list(map(type, bare))


async def test_an_answer_that_is_reinstated_is_sent_again():
    agent, _ = agent_on("Chat")
    events = await streamed(repairing(agent, lambda input, result: riskwake.Failed(REASON)))
    assert "right" in words(events)
    assert (words(shown(events)), events[-1].result.output) == ("wrong", "wrong")


@each_api
@pytest.mark.parametrize("holds", [False, True])
async def test_run_stream_is_repaired_only_if_it_is_held(api, holds):
    agent = repairing(agent_on(api)[0], **({"stream": "hold"} if holds else {}))
    with riskwake.capture() as reports:
        async with agent.run_stream("Go.") as stream:
            said = [text async for text in stream.stream_text(delta=True)]
    assert (said, len(stream.new_messages())) == (["right" if holds else "wrong"], 4)
    assert [step.content for step in reports[0].messages] == ["Go.", "", "found it", *said]
    assert reports[0].outcome.success == holds


async def test_a_stream_can_be_cancelled_in_a_re_run():
    agent, _ = agent_on("Chat")
    in_re_run = asyncio.Event()

    @agent.instructions
    async def slow():
        if riskwake.correction():
            in_re_run.set()
            await asyncio.sleep(60)

    async def cancel(stream):
        await in_re_run.wait()
        stream.cancel()

    async with repairing(agent).run_stream_events("Go.") as stream:
        cancelling = asyncio.create_task(cancel(stream))
        events = [event async for event in stream]
    await cancelling
    assert (words(shown(events)), events[-1].result.output) == ("wrong", "wrong")


async def test_a_handler_that_raises_is_no_reason_to_roll_back():
    async def hung_up(context, events):
        raise BrokenPipeError

    agent, mock = agent_on("Chat")
    with pytest.raises(BrokenPipeError):
        await repairing(agent).run("Go.", event_stream_handler=hung_up)
    assert len(mock.seen) <= 1


@pytest.mark.parametrize("streams", [False, True])
async def test_signals_reach_the_steps_and_not_the_history(streams):
    signals = ["logprobs"] if streams else ["logprobs", "confidence"]
    agent = riskwake.watch(agent_on("Chat")[0], signals=signals)
    with riskwake.capture() as reports:
        result = (await streamed(agent))[-1].result if streams else await agent.run("Go.")
    last = reports[0].messages[-1]
    assert (last.signals.mean_logprob, last.signals.confidence) == (-0.2, None if streams else 0.9)
    assert (result.output, last.input_tokens, last.model) == ("wrong", 7, "gpt-4o")
    assert b"logprob" not in result.all_messages_json()


@pytest.mark.parametrize("streams", [False, True])
async def test_a_call_that_is_refused_for_what_was_added_is_repeated_plain(streams):
    class Strict(wires.Chat):
        def turns(self, body):
            if REASON in str(body):
                raise wires.Refused("no")
            return super().turns(body)

    agent, mock = agent_on("Chat", wire=Strict)
    with riskwake.capture() as reports:
        await (streamed if streams else lambda a: a.run("Go."))(repairing(agent, max_attempts=1))
    assert (len(mock.refused), len(mock.seen)) == (1, 3)
    assert reports[0].attempts[1].undelivered


async def test_a_stored_chain_does_not_keep_the_correction():
    agent, mock = agent_on("Responses", model_settings={"openai_previous_response_id": "auto"})
    result = await repairing(agent).run("Go.")
    await agent.run("More.", message_history=result.all_messages())
    assert (result.output, bool(mock.seen[-1].body["previous_response_id"])) == ("right", True)
    assert REASON not in str(mock.seen[-1].turns)


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        ({"capabilities": [NativeTool(WebSearchTool())]}, 3),
        ({"capabilities": [NativeTool(MCPServerTool(id="shop", url="http://127.0.0.1:9"))]}, 2),
        ({"model_settings": {"openai_conversation_id": "conv_1"}}, 2),
    ],
)
async def test_a_call_with_effects_at_the_provider_is_not_repeated(options, requests):
    agent, mock = agent_on("Responses", **options)
    await repairing(agent).run("Go.")
    assert len(mock.seen) == requests
