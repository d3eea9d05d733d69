"""What an AutoGen message, or a client's reply, says."""

import json
from typing import Any

from autogen_agentchat.messages import BaseMessage, StructuredMessage
from autogen_core import FunctionCall
from autogen_core.models import CreateResult

from riskwake.adapter import Signals, ToolCall, as_text, plain
from riskwake.replay.chat_request import Reading
from riskwake.replay.hiding import HIDDEN
from riskwake.replay.model_call import read_logprobs


def content_of(message: str | BaseMessage) -> Any:
    """Its text; or where that would show a hidden field, its model, which a record masks."""
    if isinstance(message, StructuredMessage) and HIDDEN in as_text(message.content):
        return message.content
    return message if isinstance(message, str) else message.to_text()


def reading_of(reply: CreateResult, *, streamed: bool, cached: bool) -> Reading:
    calls = [] if isinstance(reply.content, str) else reply.content
    parsed = list(map(_arguments, calls))
    return Reading(
        text=_text_of(reply),
        tool_calls=[
            ToolCall(name=call.name, arguments=plain(arguments), id=call.id)
            for call, arguments in zip(calls, parsed, strict=True)
        ],
        has_broken_call=any(isinstance(arguments, str) for arguments in parsed),
        finish_reason=reply.finish_reason,
        signals=signals_of(reply, streamed=streamed),
        input_tokens=reply.usage.prompt_tokens,
        output_tokens=reply.usage.completion_tokens,
        cached=cached,
    )


def _text_of(reply: CreateResult) -> str:
    return reply.content if isinstance(reply.content, str) else reply.thought or ""


def _arguments(call: FunctionCall) -> Any:
    try:
        return json.loads(call.arguments)
    except (ValueError, RecursionError):
        return call.arguments


def signals_of(reply: CreateResult, *, streamed: bool = False) -> Signals | None:
    if not (tokens := reply.logprobs):
        return None
    if streamed and sum(len(token.token) for token in tokens) < len(_text_of(reply).strip()):
        return None  # the OpenAI client keeps only those of a stream's last chunk
    return read_logprobs(tokens)


def without_logprobs(reply: CreateResult) -> CreateResult:
    """For a recording: they are most of a reply's size, and its step has them."""
    return reply.model_copy(update={"logprobs": None})
