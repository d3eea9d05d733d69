"""What Pydantic AI's messages say."""

import json
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse, TextPart, ThinkingPart, ToolReturnPart
from pydantic_ai.messages import TextContent

from riskwake.adapter import Reading, ToolCall, as_text, plain
from riskwake.replay.chat_request import joined
from riskwake.replay.model_call import read_logprobs


def words_of(content: Any) -> str:
    """Of a prompt, which may hold files too."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = (item.content if isinstance(item, TextContent) else item for item in content)
    return joined(*(text for text in texts if isinstance(text, str)))


def text_of(message: ModelMessage) -> str:
    if isinstance(message, ModelResponse):
        return message.text or ""
    return joined(*map(_text_of_part, message.parts))


def _text_of_part(part: Any) -> str:
    if isinstance(part, ToolReturnPart):
        return as_text(part.content)
    content = getattr(part, "content", None)
    return words_of(content) if isinstance(content, str | list | tuple) else ""


def reading_of(reply: ModelResponse) -> Reading:
    calls = [
        ToolCall(name=call.tool_name, arguments=plain(_parsed(call.args)), id=call.tool_call_id)
        for call in reply.tool_calls
    ]
    details = reply.provider_details or {}
    texts = [part.provider_details or {} for part in reply.parts if isinstance(part, TextPart)]
    found = (read_logprobs(each.get("logprobs")) for each in (details, *texts))
    return Reading(
        text=reply.text or "",
        tool_calls=calls,
        has_broken_call=any(isinstance(call.arguments, str) for call in calls),
        refusal=details.get("refusal"),
        finish_reason=reply.finish_reason,
        signals=next(filter(None, found), None),
        input_tokens=reply.usage.input_tokens,
        output_tokens=reply.usage.output_tokens,
        thinking=signed_thinking(reply),
    )


def signed_thinking(reply: ModelResponse) -> list[ThinkingPart]:
    """Only Claude's signatures are bound to the prompt. Other models' must stay in the history."""
    parts = reply.parts if "claude" in (reply.model_name or "") else ()
    return [part for part in parts if isinstance(part, ThinkingPart) and part.signature]


def _parsed(arguments: Any) -> Any:
    if not arguments or not isinstance(arguments, str):
        return arguments or {}
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
