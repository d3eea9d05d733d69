"""Tools that the provider runs, and conversations that it keeps."""

import asyncio

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.replay import ReplayChatCompletionClient
from google.genai import types
from graphs import (
    REASON,
    THREAD,
    Scripted,
    chain,
    decisions,
    from_the_start,
    last_reply_is_right,
    recovering,
    replying,
    run,
)
from langchain_core.messages import AIMessage
from langchain_google_genai import ChatGoogleGenerativeAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from provider_wires import Refused

import riskwake
from providers import AUTOGEN, VARIANTS, provider, searching
from riskwake_langgraph import adapter

ASK = {"messages": "Refund me"}
URL = "https://bank.invalid/mcp"  # only the mock reads it
MCP = {"type": "mcp", "server_label": "bank", "server_url": URL}
SERVERS = [{"type": "url", "url": URL, "name": "bank"}]
GEMINI_MCP = types.Tool(
    mcp_servers=[types.McpServer(name="bank", streamable_http_transport={"url": URL})]
)
CODE = {"type": "code_execution_20250825", "name": "code_execution"}
NETWORK = {"type": "allowlist", "allowed_domains": ["bank.invalid"]}
SHELL = {"type": "shell", "environment": {"type": "container_reference", "container_id": "c"}}
OPENAI = "OpenAI Responses"


def interpreter(container):
    return {"type": "code_interpreter", "container": container}


def asking(model, **compiling):
    return chain(replying(model), state=MessagesState, **compiling)


@pytest.mark.parametrize(
    ("name", "options", "tool", "effect"),
    [
        (OPENAI, {}, MCP, "remote_mcp"),
        (OPENAI, {"model_kwargs": {"tools": [MCP]}}, None, "remote_mcp"),
        (OPENAI, {"extra_body": {"tools": [MCP]}}, None, "remote_mcp"),
        (OPENAI, {}, interpreter("cntr_1"), "code_container"),
        (OPENAI, {}, interpreter({"type": "auto", "network_policy": NETWORK}), "code_container"),
        (OPENAI, {"model_kwargs": {"tools": [SHELL]}}, None, "code_container"),
        (OPENAI, {"model_kwargs": {"tools": [{"type": "checkout_20270101"}]}}, None, "checkout"),
        (OPENAI, {}, interpreter({"type": "auto"}), None),
        (OPENAI, {}, {"type": "web_search_preview"}, None),
        ("Anthropic", {"mcp_servers": SERVERS}, None, "remote_mcp"),
        ("Anthropic", {"container": "container_1"}, CODE, "code_container"),
        ("Anthropic", {}, CODE, None),
        ("Anthropic", {}, {"type": "web_fetch_20250910", "name": "web_fetch"}, None),
        ("Anthropic", {}, {"type": "bash_20250124", "name": "bash"}, None),
        ("Gemini", {}, GEMINI_MCP, "remote_mcp"),
        ("Gemini", {}, {"google_search": {}}, None),
        ("Gemini", {}, {"code_execution": {}}, None),
    ],
)
def test_a_request_is_sent_again_only_if_its_tools_change_nothing(name, options, tool, effect):
    model, mock = provider(name, searching(0), **options)
    graph = asking(model.bind_tools([tool]) if tool else model)
    watching = {"candidates": riskwake.Candidates(count=2, above=0)}
    _, report = run(recovering(graph, last_reply_is_right, watching, policy=from_the_start), ASK)
    barriers = [barrier.name for barrier in report.attempts[0].rollback.barriers]
    assert (barriers, len(mock.seen)) == (([effect], 1) if effect else ([], 4))


def test_a_container_that_an_earlier_reply_may_have_used_is_an_effect():
    model, mock = provider(OPENAI, searching(0))
    app = recovering(asking(model.bind_tools([interpreter({"type": "auto"})])), last_reply_is_right)
    _, report = run(app, {"messages": ["Load it", AIMessage("Done"), "Add a row"]})
    assert (decisions(report), len(mock.seen)) == (["blocked"], 1)
    assert "once" not in report.attempts[0].rollback.barriers[0].fix


@pytest.mark.parametrize(("declared", "requests"), [("repeat", 2), ("once", 1)])
def test_only_repeat_lifts_the_barrier(declared, requests):
    model, mock = provider(OPENAI, searching(0))
    app = recovering(
        asking(model.bind_tools([MCP])), last_reply_is_right, tools={"remote_mcp": declared}
    )
    app.invoke(ASK)
    assert len(mock.seen) == requests


def test_such_a_request_that_fails_is_neither_changed_nor_sent_again():
    def script(seen):
        raise Refused("the server failed after it had paid")

    model, mock = provider(OPENAI, script)
    app = recovering(asking(model.bind_tools([MCP])), watching={"signals": ["confidence"]})
    with pytest.raises(Exception, match="had paid"):
        app.invoke(ASK)
    assert [seen.tag for seen in mock.seen] == [""]


@pytest.mark.parametrize("streams", [False, True])
def test_a_model_that_wraps_another_does_not_hide_its_tools(streams):
    model, mock = provider(OPENAI, searching(0))
    inner = model.bind_tools([MCP])
    router = Scripted(
        script=lambda prompt: list(inner.stream(prompt))[-1] if streams else inner.invoke(prompt)
    )
    watching = {"candidates": riskwake.Candidates(count=2, above=0)}
    _, report = run(recovering(asking(router), last_reply_is_right, watching), ASK)
    assert (decisions(report), len(mock.seen), len(report.steps)) == (["blocked"], 1, 2)


class Router(ReplayChatCompletionClient):
    def __init__(self, inner):
        super().__init__([])
        self.inner = inner

    async def create(self, messages, **options):
        return await self.inner.create(messages, **options)


@pytest.mark.parametrize("wrap", [lambda client: client, Router])
def test_autogens_requests_are_guarded_too(wrap):
    client, mock = provider(
        "OpenAI Chat", searching(0), AUTOGEN, extra_body={"mcp_servers": SERVERS}
    )
    app = riskwake.watch(
        AssistantAgent("clerk", wrap(client)),
        check=lambda task, result: False,
        recover=riskwake.Recovery(),
        candidates=riskwake.Candidates(above=0),
    )
    asyncio.run(app.run(task="Refund me"))
    assert len(mock.seen) == 1


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_chain_keeps_neither_the_correction_nor_the_withdrawn_reply(by_hand):
    model, mock = provider(OPENAI, searching(0), use_previous_response_id=not by_hand)

    def node(state):
        *earlier, last = state["messages"]
        if not by_hand:
            return {"messages": model.invoke(state["messages"])}
        chained = {"previous_response_id": earlier[-1].id} if earlier else {}
        return {"messages": model.invoke([last], instructions="Be brief.", **chained)}

    graph = chain(node, state=MessagesState, checkpointer=InMemorySaver())
    app = recovering(graph, last_reply_is_right)
    assert [run(app, ASK, THREAD)[1].recovered for _ in range(2)] == [True, True]
    assert mock.seen[-1].body["instructions"].startswith("Be brief.") == by_hand
    graph.invoke(ASK, THREAD)
    kept = mock.seen[-1].turns
    assert len(kept) == 5
    assert "wrong" not in str(kept)
    assert REASON not in str(kept)


def test_a_conversation_that_the_provider_keeps_is_never_rolled_back_or_added_to():
    model, mock = provider(OPENAI, searching(0), model_kwargs={"conversation": "conv_1"})
    watching = {"signals": ["confidence"], "candidates": riskwake.Candidates(above=0)}
    _, report = run(recovering(asking(model), last_reply_is_right, watching), ASK)
    rollback = report.attempts[0].rollback
    assert (rollback.decision, [seen.tag for seen in mock.seen]) == ("blocked", [""])
    assert "the provider keeps this conversation" in rollback.reason


def test_logprobs_are_not_promised_where_langchain_drops_them():
    app = riskwake.watch(asking(provider(OPENAI)[0]), signals=["logprobs"])
    assert adapter.examine(app).models == {"gpt-4o": False}


needs_interactions = pytest.mark.skipif(
    "use_previous_interaction_id" not in ChatGoogleGenerativeAI.model_fields,
    reason="this langchain-google-genai has no Interactions API",
)


@needs_interactions
def test_nor_does_geminis_chain_keep_the_correction_or_the_withdrawn_reply():
    model, mock = provider(
        "Gemini Interactions", searching(0), VARIANTS, use_previous_interaction_id=True
    )
    graph = asking(model, checkpointer=InMemorySaver())
    app = recovering(graph, last_reply_is_right)
    assert [run(app, ASK, THREAD)[1].recovered for _ in range(2)] == [True, True]
    graph.invoke(ASK, THREAD)
    kept = str(mock.seen[-1].turns)
    assert (kept.count("right"), "wrong" in kept, REASON in kept) == (2, False, False)


@needs_interactions
def test_geminis_hosted_environment_is_an_effect():
    model, mock = provider("Gemini Interactions", searching(0), VARIANTS, environment="env_1")
    _, report = run(recovering(asking(model), last_reply_is_right), ASK)
    assert (report.attempts[0].rollback.barriers[0].name, len(mock.seen)) == ("hosted_agent", 1)
