"""Asking a model for signals, through the real OpenAI client."""

import json

import httpx
import pytest
from graphs import Scripted, Streaming, calling, chain, replying, run, saying
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState
from pydantic import BaseModel

import riskwake

LOGPROBS = {"content": [{"token": "4", "logprob": -0.2, "bytes": None, "top_logprobs": []}]}


def openai(requests, name="gpt-test", refusal=None, text="4"):
    def respond(request):
        body = json.loads(request.content)
        requests.append(body)
        if refusal and (body.get("logprobs") or refusal == "too long"):
            return httpx.Response(400, json={"error": {"message": refusal}})
        message = {"role": "assistant", "content": text}
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "logprobs": body.get("logprobs") and LOGPROBS,
        }
        reply = {"id": "c1", "model": name, "created": 1, "object": "chat.completion"}
        if not body.get("stream"):
            return httpx.Response(200, json={**reply, "choices": [{**choice, "message": message}]})
        chunk = {
            **reply,
            "object": "chat.completion.chunk",
            "choices": [{**choice, "delta": message}],
        }
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return httpx.Response(200, text=events, headers={"content-type": "text/event-stream"})

    client = httpx.Client(transport=httpx.MockTransport(respond))
    return ChatOpenAI(
        model=name, api_key="none", base_url="http://127.0.0.1/v1", http_client=client
    )


def asking(*models, streams=False, **watching):
    def agent(name, model):
        def node(state):
            if not streams:
                return {"messages": [model.invoke(state["messages"])]}
            first, *rest = model.stream(state["messages"])
            return {"messages": [sum(rest, first)]}

        node.__name__ = name
        return node

    nodes = [agent(name, model) for name, model in zip(("Solver", "Critic"), models, strict=False)]
    return run(riskwake.watch(chain(*nodes, state=MessagesState), **watching), {"messages": "2+2?"})


def test_nothing_is_asked_for_by_default():
    requests = []
    asking(openai(requests))
    assert "logprobs" not in requests[0]
    assert requests[0]["messages"] == [{"role": "user", "content": "2+2?"}]


@pytest.mark.parametrize("streams", [False, True])
def test_logprobs_are_asked_for_and_kept_out_of_the_state(streams):
    result, report = asking(openai([]), streams=streams, signals=["logprobs"])
    assert (report.steps[1].signal, round(report.steps[1].local, 4)) == ("msp", 0.1813)
    assert not result["messages"][-1].response_metadata.get("logprobs")


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("refusal", ["logprobs are not supported", "invalid parameter"])
def test_a_provider_that_refuses_logprobs_is_asked_only_once(streams, refusal):
    requests = []
    model = openai(requests, name=f"{refusal}-{streams}", refusal=refusal)
    result, report = asking(model, model, streams=streams, signals=["logprobs"])
    assert [request.get("logprobs") for request in requests] == [True, None, None]
    assert (result["messages"][-1].text, len(report.steps)) == ("4", 3)


@pytest.mark.parametrize("streams", [False, True])
def test_a_request_that_is_bad_in_any_case_does_not_switch_logprobs_off(streams):
    with pytest.raises(Exception, match="too long"):
        asking(openai([], refusal="too long"), streams=streams, signals=["logprobs"])
    _, report = asking(openai([]), signals=["logprobs"])
    assert report.steps[1].signal == "msp"


@pytest.mark.parametrize(
    ("reply", "text", "local", "acceptance"),
    [
        ('4 <confidence>0.9</confidence>\n<accept from="SOLVER">0.25</accept>', "4", 0.1, 0.25),
        ("4 <confidence>0.2</confidence> <Confidence>70%</Confidence>", "4", 0.3, None),
        ("<think><confidence>0.2</confidence></think>4", "<think></think>4", 0.02, None),
        ("4 <confidence>high</confidence><accept from=nobody>1</accept>", "4", 0.02, None),
        ("4 <confidence>0.", "4", 0.02, None),
    ],
)
def test_a_self_report_is_read_and_stripped(reply, text, local, acceptance):
    critic = Scripted(script=lambda prompt: reply)
    result, report = asking(Scripted(script=lambda prompt: "5"), critic, signals=["confidence"])
    assert '<accept from="solver">' in critic.prompts[0][-1].text
    assert [message.text for message in result["messages"]] == ["2+2?", "5", text]
    assert report.steps[2].local == pytest.approx(local)
    assert {e.parent: e.acceptance for e in report.messages[2].edges}[
        report.steps[1].id
    ] == acceptance


def test_eliciting_leaves_structured_output_streams_and_tool_calls_alone():
    class Sum(BaseModel):
        total: int

    requests, streaming = [], Streaming(script=lambda prompt: "4")
    structured = openai(requests, text='{"total": 4}').with_structured_output(Sum)

    def work(state):
        call = Scripted(script=lambda prompt: calling("add", a=2)).invoke("2+2?").tool_calls[0]
        return {"log": [structured.invoke("2+2?"), streaming.invoke("2+2?").text, call["args"]]}

    app = riskwake.watch(chain(work), signals=["confidence"])
    *_, (_, last) = app.stream({"log": []}, stream_mode=["messages", "values"])
    assert last["log"] == app.invoke({"log": []})["log"] == [Sum(total=4), "4", {"a": 2}]
    assert "confidence" not in str(requests) + str(streaming.prompts[0])


@pytest.mark.filterwarnings("ignore:.*stream_events", "ignore:.*v3")
def test_an_event_stream_that_keeps_only_the_last_tokens_logprob_gives_none():
    reply = replying(openai([]).bind(logprobs=True))
    with riskwake.capture() as reports:
        app = riskwake.watch(chain(reply, state=MessagesState))
        assert app.stream_events({"messages": "2+2?"}, version="v3").output
    assert reports[0].messages[1].signals is None


def test_of_several_candidates_the_least_risky_is_kept():
    replies = iter(
        [saying("bad", -2), saying("best", -0.1), saying("poor", -1), saying("sure", -0.01)]
    )
    model = Scripted(script=lambda prompt: next(replies))
    result, report = asking(model, model, candidates=riskwake.Candidates(count=3, above=0.3))
    assert [message.text for message in result["messages"]] == ["2+2?", "best", "sure"]
    assert (len(report.steps), report.attempts[0].tokens) == (3, 40)


def test_a_further_candidate_that_fails_does_not_fail_the_app():
    replies = [saying("bad", -2)]
    result, _ = asking(
        Scripted(script=lambda prompt: replies.pop()), candidates=riskwake.Candidates()
    )
    assert result["messages"][-1].text == "bad"
