"""The steps that replies make, and replies from a cache."""

import asyncio
import json

import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_ext.models.cache import ChatCompletionCache
from graphs import (
    THREAD,
    Scripted,
    ainvoke,
    calling,
    chain,
    invoke,
    last_reply_is_right,
    recovering,
    replying,
    run,
    saying,
)
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState

import riskwake
from providers import search

ASK = {"messages": "Go"}


def asking(model, **compiling):
    return chain(replying(model), state=MessagesState, **compiling)


def watched_run(agent, method="run", **settings):
    async def go():
        result = getattr(riskwake.watch(agent, **settings), method)(task="Go")
        return await result if method == "run" else [item async for item in result]

    with riskwake.capture() as reports:
        asyncio.run(go())
    return reports[0]


def test_a_call_with_broken_arguments_is_a_step_with_an_error():
    broken = {"name": "pay", "args": '{"amount": 3', "id": "c1", "error": "not JSON"}
    model = Scripted(script=lambda prompt: AIMessage("", invalid_tool_calls=[broken]))
    step = run(riskwake.watch(asking(model)), ASK)[1].messages[-1]
    assert (step.error, step.tool_calls[0].arguments) == ("InvalidToolCall", '{"amount": 3')


def test_a_call_of_an_unknown_tool_is_answered_by_a_step_with_an_error():
    model = Scripted(script=lambda prompt: calling("nothing") if len(prompt) == 1 else "done")
    _, report = run(riskwake.watch(create_agent(model, [search])), ASK)
    assert [(s.agent, s.error) for s in report.messages if s.error] == [("nothing", "ToolError")]


@pytest.mark.parametrize("method", ["run", "run_stream"])
@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [("nothing", "{}", None), ("search", '{"q": ', "InvalidToolCall")],
)
def test_in_autogen_too(method, tool, arguments, error):
    client = teams.Scripted(lambda prompt: teams.saying([FunctionCall("c1", arguments, tool)]))
    report = watched_run(
        AssistantAgent("clerk", client, tools=[search], max_tool_iterations=2), method
    )
    assert [(s.agent, s.error) for s in report.messages[1:]] == [
        ("clerk", error),
        (tool, "ToolError"),
    ] * 2


def test_a_step_says_what_its_prompt_held_beyond_the_run():
    replies = iter(["Your order is ORD-48213.", "It is ORD-99999."])
    model = Scripted(script=lambda prompt: next(replies))
    graph = create_agent(model, [], system_prompt="Order: ORD-48213", checkpointer=InMemorySaver())
    steps = [run(riskwake.watch(graph), ASK, THREAD)[1].messages[-1] for _ in range(2)]
    assert [(s.sourced, s.earlier_turns) for s in steps] == [(True, False), (False, True)]


def test_long_instructions_are_cut_after_redact_has_seen_them():
    graph = create_agent(Scripted(script=lambda p: "ok"), [], system_prompt="a " * 50_000)
    (spec,) = run(riskwake.watch(graph), ASK)[1].run.agents
    assert (len(spec.instructions), len(spec.instructions.source)) == (16_000, 16_000 + 2**16)


@pytest.mark.parametrize("how", [invoke, ainvoke])
@pytest.mark.parametrize("correction", ["reason", "none"])
def test_langchains_cache_never_answers_a_suspect_and_a_hit_is_free(how, correction):
    replies = iter(["wrong", "wrong", "right", "right"])
    model = Scripted(script=lambda prompt: saying(next(replies), -1), cache=InMemoryCache())
    app = recovering(asking(model), last_reply_is_right, correction=correction)
    tokens = [[a.tokens for a in run(app, ASK, how=how)[1].attempts] for _ in range(2)]
    assert tokens == [[10, 10, 10], [0, 10]]


def test_nor_a_further_candidate():
    replies = iter([saying("poor", -3), saying("good", -0.1)])
    model = Scripted(script=lambda prompt: next(replies), cache=InMemoryCache())
    app = riskwake.watch(asking(model), candidates=riskwake.Candidates(count=2))
    assert app.invoke(ASK)["messages"][-1].text == "good"


class Wrapping(teams.Scripted):
    """As a client that retries or logs would."""

    async def create(self, messages, **options):
        return await self.script.create(messages, **options)


@pytest.mark.parametrize("wrap", [lambda client: client, Wrapping])
@pytest.mark.parametrize("streams", [False, True])
def test_nor_does_autogens(wrap, streams):
    replies = iter(["wrong", "right", "right"])
    client = wrap(ChatCompletionCache(teams.Scripted(lambda prompt: next(replies))))
    settings = {
        "check": lambda task, result: result.messages[-1].content == "right",
        "recover": riskwake.Recovery(correction="none"),
    }
    reports = [
        watched_run(AssistantAgent("clerk", client, model_client_stream=streams), **settings)
        for _ in range(2)
    ]
    assert [[a.tokens for a in report.attempts] for report in reports] == [[10, 10], [0, 10]]


def test_an_unranked_token_counts_the_same_live_and_imported(cli, tmp_path):
    tokens = [{"token": "a", "logprob": -0.01}] * 499 + [{"token": "b", "logprob": -9999.0}]
    reply = AIMessage("ab", response_metadata={"logprobs": {"content": tokens}})
    _, report = run(riskwake.watch(asking(Scripted(script=lambda prompt: reply))), ASK)
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "ab", "logprobs": {"content": tokens}},
    ]
    (tmp_path / "chat.json").write_text(json.dumps({"messages": messages}))
    (imported,) = cli("import", "chat.json").lines
    assert imported["steps"][-1]["mean_logprob"] == report.messages[-1].signals.mean_logprob
    assert report.messages[-1].signals.min_logprob == -100
