"""A list of messages, or a logged request with its response."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import chat, exchange, values
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.transcripts.steps import Conversation, digest, signals_in

THREADS = ("conversation_id", "thread_id", "session_id", "sessionId")
_MESSAGES = (
    "messages",
    "contents",
    "conversation",
    "conversations",
    "history",
    "chat_history",
    "input",
)
_REQUESTS = (
    "request",
    "body",
    "request_body",
    "inputs",
    "input",
    "inputBodyJson",
    "values",
    "kwargs",
)
_RESPONSES = ("response", "response_body", "outputs", "output", "completion", "reply")
_OWN = ("run_id", "app", "task", "task_id", "success")
_MAX_ENVELOPES = 3


def recognises(record: Mapping[str, Any]) -> bool:
    return _request_in(record) is not None


def runs(record: Mapping[str, Any], _file: str) -> Iterator[dict[str, Any]]:
    found = _request_in(record)
    assert found is not None
    request, key = found
    messages = values.payload(request[key])
    # Without its messages, a request gives its instructions and its tools.
    told = exchange.request({**request, "messages": []})
    conversation = Conversation()
    conversation.add(told.turns, key)
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    conversation.add_messages(messages, key)
    _add_response(conversation, record, chat.turns(messages))
    names = (
        values.name(record.get(name)) for name in ("id", "custom_id", "trace_id", "request_id")
    )
    yield {
        **conversation.run(told.tools),
        "run_id": f"chat/{digest(record)}",
        "system": model if isinstance(model := request.get("model"), str) else None,
        "conversation_id": values.name(first(record, *THREADS)),
        "external_ids": [name for name in names if name],
        "metadata": mapping(record.get("metadata")),
        **{name: record[name] for name in _OWN if record.get(name) is not None},
    }


def _request_in(record: Mapping[str, Any]) -> tuple[Mapping[str, Any], str] | None:
    """The object that holds the messages, and their key in it."""
    for _ in range(_MAX_ENVELOPES):
        for key in _MESSAGES:
            held = values.payload(record.get(key))
            if isinstance(held, list) and (
                key == "messages" or any(map(chat.is_message, held[:4]))
            ):
                return record, key
            if isinstance(held, str) and key in ("input", "contents") and "model" in record:
                return record, key
        inner = (values.payload(record.get(key)) for key in _REQUESTS)
        record = next((each for each in inner if isinstance(each, dict)), {})
    return None


def _add_response(conversation: Conversation, record: Mapping[str, Any], asked: list[Any]) -> None:
    key = next((key for key in _RESPONSES if record.get(key)), "choices")
    response = values.payload(record if record.get("choices") else record.get(key))
    response = values.payload(first(mapping(response), "body", "outputBodyJson") or response)
    if not response:
        return
    reply = exchange.reply(response)
    turns = list(reply.turns)
    if [turn.text for turn in turns[: len(asked)]] == [turn.text for turn in asked] and len(
        turns
    ) > len(asked):
        turns = turns[len(asked) :]  # a graph returns its whole state
    elif asked and asked[-1].role == "assistant":
        is_reply = isinstance(response, dict) and not any(turn.unread for turn in turns)
        if not is_reply or [turn[1:3] for turn in turns[-1:]] == [asked[-1][1:3]]:
            return  # the messages hold the reply already
    conversation.add(turns, key, **signals_in(response), **exchange.token_counts(reply.usage))
