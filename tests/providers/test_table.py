"""Each cell of the table in docs/providers.md."""

import asyncio
from pathlib import Path

import pytest
from autogen_agentchat.agents import AssistantAgent
from graphs import REASON, THREAD, from_the_start, last_reply_is_right, recovering, run
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from provider_wires import Refused, Say

import riskwake
from providers import AUTOGEN, LANGCHAIN, provider, search, searching
from riskwake.testing import roll_back_to

ASK = {"messages": "Look it up."}
HARMLESS = {"search": "repeat"}
SIGNALS = ["logprobs", "confidence"]


def table():
    page = (Path(__file__).parents[2] / "docs/providers.md").read_text()
    head, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in page[page.index("| Provider |") :].partition("\n\n")[0].splitlines()
    )
    return {row[0]: {k: v == "yes" for k, v in zip(head, row, strict=True)} for row in rows}


TABLE = table()
each_provider = pytest.mark.parametrize("name", TABLE)


def test_the_table_has_every_provider():
    assert list(TABLE) == list(LANGCHAIN)


@each_provider
@pytest.mark.parametrize("column", ["Correction", "Correction, streamed"])
def test_a_correction_gives_valid_requests_and_leaves_valid_history(name, column):
    """Step 3 is the model's second call, so the re-run begins after a tool result."""
    model, mock = provider(name, searching(2))
    graph = create_agent(model, [search], system_prompt="Be brief.", checkpointer=InMemorySaver())
    app = recovering(graph, last_reply_is_right, tools=HARMLESS, policy=roll_back_to(3))
    with riskwake.capture() as reports:
        list(app.stream(ASK, THREAD, stream_mode="messages" if "streamed" in column else "values"))
    assert reports[0].recovered == TABLE[name][column]
    assert [seen.corrected for seen in mock.seen] == [False, False, False, True, True]
    first, second = (seen.turns for seen in mock.seen[-2:])
    assert second[: len(first)] == first
    graph.invoke({"messages": "And then?"}, THREAD)
    assert REASON not in str(mock.seen[-1])
    assert "wrong" not in str(mock.seen[-1])
    assert not mock.refused


@each_provider
def test_signals_are_read_or_reported_and_leave_no_trace(name):
    model, mock = provider(name)
    graph = create_agent(model, [search])
    bare = graph.invoke(ASK)["messages"][-1]
    result, report = run(riskwake.watch(graph, signals=SIGNALS), ASK)
    ours, signals = result["messages"][-1], report.messages[-1].signals
    assert ours.text == bare.text == "wrong"
    assert [b["type"] for b in ours.content_blocks] == [b["type"] for b in bare.content_blocks]
    assert ours.response_metadata.get("logprobs") is None
    expected = {
        "confidence": (signals and signals.confidence, 0.9),
        "logprobs": (signals and signals.mean_logprob, -0.2),
    }
    for signal, (got, value) in expected.items():
        works = TABLE[name][signal.title()]
        assert got == (value if works else None)
        assert any(f"no {signal}" in line for line in report.attempts[0].undelivered) != works
    assert not mock.refused


@each_provider
@pytest.mark.parametrize(
    ("column", "finish", "error"),
    [("Cut-off reply", "cut", "Truncated"), ("Refusal", "refused", "Refusal")],
)
def test_a_reply_that_is_not_whole_is_a_step_with_an_error(name, column, finish, error):
    model, _ = provider(name, lambda seen: Say("I will", finish=finish))
    _, report = run(riskwake.watch(create_agent(model, [])), ASK)
    step = report.messages[-1]
    assert (step.content, step.error) == ("I will", error if TABLE[name][column] else None)


@each_provider
@pytest.mark.parametrize("stream_mode", ["values", "messages"])
def test_a_call_that_fails_with_the_correction_is_repeated_plain(name, stream_mode):
    def script(seen):
        if seen.corrected:
            raise Refused("Request contains an invalid argument.")
        return Say("right" if mock.refused else "wrong")

    model, mock = provider(name, script)
    app = recovering(create_agent(model, []), last_reply_is_right, policy=from_the_start)
    with riskwake.capture() as reports:
        list(app.stream(ASK, stream_mode=stream_mode))
    again = reports[0].attempts[1]
    assert (reports[0].recovered, again.corrected, len(mock.seen)) == (True, (), 3)
    assert mock.seen[2].body == mock.seen[0].body
    assert [line.partition(",")[0] for line in again.undelivered] == ["model: no correction"]


@each_provider
def test_the_run_keeps_what_the_agent_was_given(name):
    model, _ = provider(name)
    graph = create_agent(model, [search], system_prompt="Be brief.", name="clerk")
    (spec,) = run(riskwake.watch(graph, signals=["confidence"]), ASK)[1].run.agents
    assert (spec.agent, spec.instructions) == ("clerk", "Be brief.")
    assert [(tool.name, tool.description) for tool in spec.tools] == [("search", "Looks it up.")]


@pytest.mark.parametrize("name", AUTOGEN)
@pytest.mark.parametrize("streams", [False, True])
def test_autogen_is_corrected_and_gives_signals(name, streams):
    client, mock = provider(name, searching(2), AUTOGEN)
    agent = AssistantAgent(
        "clerk",
        client,
        tools=[search],
        system_message="Be brief.",
        max_tool_iterations=4,
        model_client_stream=streams,
    )
    app = riskwake.watch(
        agent,
        check=lambda task, result: (
            result.messages[-1].content == "right" or riskwake.Failed(REASON)
        ),
        recover=riskwake.Recovery(tools=HARMLESS, policy=roll_back_to(3)),
        signals=SIGNALS,
    )
    with riskwake.capture() as reports:
        asyncio.run(app.run(task="Look it up."))
    (report,), (spec,) = reports, reports[0].run.agents
    first, second = (seen.turns for seen in mock.seen[-2:])
    assert report.recovered
    assert second[: len(first)] == first
    assert (spec.instructions, spec.tools[0].description) == ("Be brief.", "Looks it up.")
    assert REASON not in str(asyncio.run(agent.save_state()))
    if not streams:
        signals, gives = report.messages[-1].signals, name in ("OpenAI Chat", "Azure OpenAI")
        assert (signals.confidence, signals.mean_logprob) == (0.9, -0.2 if gives else None)
        assert any("no logprobs" in line for line in report.attempts[0].undelivered) != gives
    assert len(mock.refused) == (name == "Mistral" and not streams)  # the logprobs flag, once
