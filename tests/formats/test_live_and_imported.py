"""An adapter asks its framework what a message says. It must agree with the reader of messages."""

import pytest
from langchain_core.messages import AIMessage

from riskwake.formats.dialects import calls, chat, exchange
from riskwake_langgraph.replies import reading_of

CALL = {"name": "stock", "args": {"item": "lamp"}, "id": "c1"}
USE = {"type": "tool_use", "name": "stock", "input": {"item": "lamp"}, "id": "c1"}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
REPLIES = {
    "text": AIMessage("17."),
    "a call": AIMessage("", tool_calls=[CALL]),
    "Anthropic's": AIMessage([THOUGHT, {"type": "text", "text": "Wait."}, USE], tool_calls=[CALL]),
    "a broken call": AIMessage("", invalid_tool_calls=[CALL | {"args": "{it"}]),
    "a refusal": AIMessage("", additional_kwargs={"refusal": "No."}),
    "a refusal's block": AIMessage([{"type": "refusal", "refusal": "No."}]),
    **{
        key: AIMessage("17 la", response_metadata={key: "max_tokens"})
        for key in ("finish_reason", "stop_reason", "stopReason", "done_reason")
    },
    "incomplete": AIMessage("17", response_metadata={"incomplete_details": {"reason": "length"}}),
}


@pytest.mark.parametrize("kind", REPLIES)
def test_a_reply_is_the_same_step_watched_or_traced(kind):
    live = reading_of(REPLIES[kind])
    for written in (REPLIES[kind].model_dump(), REPLIES[kind].to_json()):
        traced = calls.output_fields(exchange.said(chat.turns(written)))
        assert (traced["content"], traced["error"]) == (live.content, live.step_fields()["error"])
        assert list(traced.get("tool_calls", ())) == live.tool_calls
