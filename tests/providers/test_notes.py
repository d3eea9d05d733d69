"""What riskwake adds to a request, and takes out of the reply."""

import json

import openai
import pytest
from graphs import (
    REASON,
    THREAD,
    Scripted,
    astream,
    chain,
    from_the_start,
    last_reply_is_right,
    recovering,
    replying,
    run,
)
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from provider_wires import Refused, Say

import riskwake
from providers import VARIANTS, provider, search, searching
from riskwake.risk.elicit import without_tags
from riskwake.testing import roll_back_to

ASK = {"messages": "Look it up."}
BOTH = ["logprobs", "confidence"]


def asking(model):
    return chain(replying(model), state=MessagesState)


@pytest.mark.parametrize("name", ["Anthropic", "Bedrock Converse", "Mistral"])
def test_a_prefill_stays_last_and_gets_no_request_for_confidence(name):
    model, mock = provider(name, searching(0))

    def node(state):
        return {"messages": model.invoke([*state["messages"], AIMessage("It is:")])}

    watching = {"signals": ["confidence"]}
    _, report = run(
        recovering(chain(node, state=MessagesState), last_reply_is_right, watching), ASK
    )
    assert report.recovered
    assert [role for role, _ in mock.seen[-1].turns] == ["user", "assistant"]
    assert not any(seen.tag for seen in mock.seen)


@pytest.mark.parametrize(
    ("name", "role"), [("Anthropic", "user"), ("OpenAI Chat", "user"), ("Gemini", "tool")]
)
def test_after_a_tool_result_the_correction_is_the_users_where_that_is_known_to_be_valid(
    name, role
):
    model, mock = provider(name)
    app = recovering(create_agent(model, [search]), last_reply_is_right, policy=roll_back_to(3))
    app.invoke(ASK)
    assert [who for who, said in mock.seen[-1].turns if REASON in said] == [role]


def test_a_turn_with_an_image_gains_a_block_and_no_second_user_turn():
    model, mock = provider("OpenAI Chat", searching(0))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    recovering(asking(model), last_reply_is_right).invoke({"messages": [HumanMessage([image])]})
    (turn,) = mock.seen[-1].body["messages"]
    assert turn["content"][0] == image
    assert REASON in turn["content"][1]["text"]


def test_with_cache_breakpoints_each_request_of_a_thread_extends_the_one_before():
    model, mock = provider(
        "Anthropic", searching(2), model_kwargs={"cache_control": {"type": "ephemeral"}}
    )
    graph = create_agent(model, [search], system_prompt="Be brief.", checkpointer=InMemorySaver())
    app = riskwake.watch(graph, signals=["confidence"])
    reports = [run(app, ASK, THREAD)[1] for _ in range(2)]
    assert [report.messages[-1].signals.confidence for report in reports] == [0.9, 0.9]
    assert len({json.dumps(seen.body["system"]) for seen in mock.seen}) == 1
    assert all(seen.turns == mock.seen[-1].turns[: len(seen.turns)] for seen in mock.seen)


@pytest.mark.parametrize("output_version", [None, "v1"])
def test_a_native_stream_leaves_no_void_thinking_block(output_version):
    model, mock = provider("Anthropic, thinking", searching(0), output_version=output_version)

    def node(state):
        first, *rest = model.stream(state["messages"])
        return {"messages": sum(rest, first)}

    graph = chain(node, state=MessagesState, checkpointer=InMemorySaver())
    assert run(recovering(graph, last_reply_is_right), ASK, THREAD)[1].recovered
    graph.invoke(ASK, THREAD)
    assert (len(mock.seen), mock.refused) == (3, [])


@pytest.mark.parametrize(
    ("options", "asked"),
    [({}, [True, False, False]), ({"thinking": {"type": "adaptive"}}, [False, False])],
)
def test_a_model_that_thinks_is_asked_for_confidence_at_most_once(options, asked):
    model, mock = provider("Anthropic, thinking", searching(0), **options)
    app = riskwake.watch(asking(model), signals=["confidence"])
    tokens = [run(app, ASK)[1].attempts[0].tokens for _ in range(2)]
    assert [bool(seen.tag) for seen in mock.seen] == asked
    assert sum(tokens) == 10 * len(asked)


def test_text_blocks_keep_their_places_and_fields():
    cited = {"type": "text", "text": "green", "citations": [{"cited_text": "green"}]}
    blocks = [{"type": "text", "text": "It is "}, cited, {"type": "image", "url": "u"}]
    tags = [{"type": "text", "text": ". <confi"}, {"type": "text", "text": "dence>1</confidence>"}]
    model = Scripted(script=lambda prompt: AIMessage([*blocks, *tags]))
    result, report = run(riskwake.watch(asking(model), signals=["confidence"]), ASK)
    assert result["messages"][-1].content == [*blocks, {"type": "text", "text": "."}]
    assert report.messages[-1].signals.confidence == 1


@given(st.lists(st.sampled_from(["a", " ", "<confi", "dence>", "0.5", "</confidence>", "<"])))
def test_tags_are_cut_the_same_however_a_reply_is_split(blocks):
    assert ["".join(without_tags(blocks))] == without_tags(["".join(blocks)])


def test_an_apps_own_confidence_tag_is_left_in_the_reply():
    model, _ = provider("OpenAI Chat", searching(0))
    app = riskwake.watch(asking(model), signals=["confidence"])
    result = app.invoke({"messages": "End with <confidence>P</confidence>."})
    assert result["messages"][-1].text == "wrong <confidence>0.9</confidence>"


def test_ollamas_json_mode_is_not_asked_for_confidence():
    model, mock = provider("Ollama", searching(0), format="json")
    riskwake.watch(asking(model), signals=["confidence"]).invoke(ASK)
    assert not mock.seen[0].tag


@pytest.mark.parametrize("name", ["OpenAI Chat", "Ollama"])
@pytest.mark.parametrize("stream_mode", ["values", "messages"])
def test_logprobs_that_we_asked_for_leave_the_state_as_it_would_be(name, stream_mode):
    model, _ = provider(name, searching(0))
    graph = chain(replying(model), state=MessagesState, checkpointer=InMemorySaver())
    for app in (graph, riskwake.watch(graph, signals=["logprobs"])):
        list(app.stream(ASK, THREAD, stream_mode=stream_mode))
    _, bare, _, ours = graph.get_state(THREAD).values["messages"]
    assert ours.response_metadata == bare.response_metadata


def refusing(message, status=400, when=lambda seen: True):
    def script(seen):
        if when(seen):
            raise Refused(message, status)
        return Say("right" + seen.tag)

    return script


def test_a_refused_request_for_confidence_is_not_made_again(caplog):
    model, mock = provider("Gemini", refusing("secret", when=lambda seen: seen.tag))
    app = riskwake.watch(asking(model), signals=["confidence"])
    reports = [run(app, ASK)[1] for _ in range(2)]
    assert [bool(seen.tag) for seen in mock.seen] == [True, False, False]
    assert all("no confidence" in report.attempts[0].undelivered[0] for report in reports)
    assert "gives no confidence" in caplog.text
    assert "secret" not in caplog.text


def test_one_prompt_that_the_note_makes_too_long_does_not_switch_it_off():
    once = refusing("prompt is too long", when=lambda seen: not mock.refused)
    model, mock = provider("Anthropic", once)
    app = riskwake.watch(asking(model), signals=["confidence"])
    assert [run(app, ASK)[1].messages[-1].signals is None for _ in range(2)] == [True, False]


@pytest.mark.parametrize(("status", "requests"), [(400, 2), (401, 1), (429, 1), (500, 2), (503, 1)])
def test_an_error_that_is_not_ours_reaches_the_app(status, requests):
    model, mock = provider("OpenAI Chat", refusing("no", status))
    with riskwake.capture() as reports, pytest.raises(openai.APIStatusError) as raised:
        run(riskwake.watch(asking(model), signals=BOTH), ASK, how=astream)
    assert (raised.value.status_code, len(mock.seen)) == (status, requests)
    assert [bool(step.error) for step in reports[0].messages] == [False, True]


def test_azure_deployments_are_told_apart():
    reasoner, _ = provider("Azure OpenAI", deployment="reasoner")
    chat, mock = provider("Azure OpenAI", deployment="chat")
    mock.script = refusing("no", when=lambda seen: not mock.refused)
    steps = [
        run(riskwake.watch(asking(m), signals=["logprobs"]), ASK)[1].messages[-1]
        for m in (reasoner, chat, reasoner)
    ]
    assert [(s.model, s.signals is not None) for s in steps] == [
        ("reasoner", False),
        ("chat", True),
        ("reasoner", False),
    ]


def test_a_stream_that_has_begun_is_not_sent_again():
    class Breaking(Scripted):
        def _stream(self, messages, **options):
            yield ChatGenerationChunk(message=AIMessageChunk(self.reply(messages).text))
            if REASON in messages[-1].text:
                raise ValueError("no logprobs")

    model = Breaking(script=lambda prompt: "wrong")

    def node(state):
        return {"messages": list(model.stream(state["messages"]))[-1]}

    graph = chain(node, state=MessagesState)
    recovering(graph, last_reply_is_right, max_attempts=1, policy=from_the_start).invoke(ASK)
    assert len(model.prompts) == 2


def test_a_correction_quotes_nothing_that_the_app_filters_out_of_prompts():
    model, mock = provider("OpenAI Chat", searching(0))
    graph = create_agent(model, [], middleware=[PIIMiddleware("email", strategy="redact")])
    app = recovering(graph, last_reply_is_right, correction="quote")
    assert run(app, {"messages": "I am jane.doe@example.com"})[1].recovered
    assert "jane.doe" not in str(mock.seen)


def test_claude_on_bedrock_is_left_no_void_thinking_block_either():
    model, mock = provider("Bedrock Claude", searching(0), VARIANTS)
    graph = create_agent(model, [], checkpointer=InMemorySaver())
    assert run(recovering(graph, last_reply_is_right), ASK, THREAD)[1].recovered
    for _ in range(2):
        graph.invoke(ASK, THREAD)
    assert (str(mock.seen[-1].body).count("signature"), mock.refused) == (1, [])


def test_nor_is_a_claude_inside_another_model():
    model, mock = provider("Anthropic, thinking", searching(0))
    graph = create_agent(Scripted(script=model.invoke), [], checkpointer=InMemorySaver())
    assert run(recovering(graph, last_reply_is_right), ASK, THREAD)[1].recovered
    graph.invoke(ASK, THREAD)
    assert not mock.refused
