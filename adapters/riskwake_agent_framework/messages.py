"""What the framework's messages say."""

from collections.abc import Iterable, Iterator
from typing import Any

from agent_framework import (
    AgentExecutorRequest,
    AgentExecutorResponse,
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
)

from riskwake.replay.chat_request import joined

_WORDY = (str, Content, Message, AgentResponse, AgentExecutorResponse)


def contents_of(messages: Iterable[Message], kind: str) -> Iterator[Content]:
    return (content for message in messages for content in message.contents if content.type == kind)


def words(value: Any) -> Any:
    """The text of a message, of what carries one, or of a list of them. Else the value itself."""
    if isinstance(value, Content):
        return _words_of(value)
    if isinstance(value, Message):
        return joined(*map(_words_of, value.contents))
    if isinstance(value, AgentResponse | AgentResponseUpdate):
        return value.text
    if isinstance(value, AgentExecutorResponse):
        return value.agent_response.text
    if isinstance(value, AgentExecutorRequest):
        return words(value.messages)
    if isinstance(value, list | tuple) and all(isinstance(item, _WORDY) for item in value):
        return joined(*map(words, value))
    return value


def _words_of(content: Content) -> str:
    if content.type == "function_result":
        return str(content.result or "")
    if content.type == "function_approval_response" and content.function_call:
        return f"{'Approved' if content.approved else 'Rejected'}: {content.function_call.name}"
    if content.type in ("data", "uri"):
        return f"[{content.media_type or 'file'}]"
    return content.text or "" if content.type == "text" else ""


def without_ids(value: Any) -> Any:
    """For comparing a re-run's messages with the first run's: ids and token counts differ."""
    if isinstance(value, Message):
        return value.role, value.author_name, value.contents
    if isinstance(value, Content) and value.type == "text":
        return value.text
    return value.messages if isinstance(value, AgentResponse) else value
