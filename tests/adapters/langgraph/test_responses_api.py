"""ChatOpenAI over the Responses API, where the provider may call tools by itself."""

import json

import httpx
import pytest
from graphs import REASON, decisions, from_the_start, last_reply_is_right, recovering, run
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

import riskwake
from riskwake_langgraph import adapter

BANK = {"type": "mcp", "server_label": "bank", "server_url": "http://127.0.0.1/mcp"}
REFUND = {"type": "mcp_call", "id": "m", "name": "refund", "arguments": "{}", "server_label": "b"}
SEARCH = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search"}}
ASK = {"messages": "Refund me"}


@pytest.fixture
def requests():
    return []


@pytest.fixture
def agent(requests):
    def build(*calls, tools=(), times_out=False):
        def respond(request):
            requests.append(json.loads(request.content))
            if times_out:
                raise httpx.ReadTimeout("no answer")
            text = "right" if REASON in request.content.decode() else "wrong"
            content = [{"type": "output_text", "text": text, "annotations": []}]
            message = {"type": "message", "id": "msg", "role": "assistant", "content": content}
            reply = {"id": f"resp_{len(requests)}", "model": "gpt-test", "status": "completed"}
            return httpx.Response(200, json={**reply, "output": [*calls, message]})

        model = ChatOpenAI(
            model="gpt-test",
            api_key="none",
            base_url="http://127.0.0.1/v1",
            http_client=httpx.Client(transport=httpx.MockTransport(respond)),
            max_retries=0,
            use_responses_api=True,
        )
        return create_agent(model, tools)

    return build


def test_a_reply_is_corrected_past_a_web_search(agent):
    result, report = run(recovering(agent(SEARCH), last_reply_is_right), ASK)
    assert (result["messages"][-1].text, report.recovered) == ("right", True)


def test_logprobs_are_not_promised_since_langchain_drops_them(agent, requests):
    app = riskwake.watch(agent(), signals=["logprobs"])
    assert adapter.examine(app).models == {"gpt-test": False}
    app.invoke(ASK)
    assert "logprobs" not in str(requests)


@pytest.mark.parametrize(
    ("tools", "expected"), [({}, ["blocked"]), ({"remote_mcp": "repeat"}, ["rolled_back", None])]
)
def test_a_request_that_offers_a_remote_mcp_server_is_a_barrier(agent, requests, tools, expected):
    app = agent(REFUND, tools=[BANK])
    _, report = run(recovering(app, last_reply_is_right, tools=tools, policy=from_the_start), ASK)
    assert (decisions(report), len(requests)) == (expected, len(expected))


def test_so_is_one_that_timed_out(agent, requests):
    with pytest.raises(Exception, match="timed out"):
        recovering(agent(tools=[BANK], times_out=True)).invoke(ASK)
    assert len(requests) == 1


def test_no_further_candidate_is_drawn_from_such_a_request(agent, requests):
    candidates = riskwake.Candidates(count=3, above=0.001)
    riskwake.watch(agent(REFUND, tools=[BANK]), candidates=candidates).invoke(ASK)
    assert len(requests) == 1
