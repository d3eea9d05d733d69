"""What a span says of its whole run: the conversation, and metadata to filter by."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from riskwake.formats.dialects import values
from riskwake.formats.dialects.values import first
from riskwake.formats.metadata import MAX_VALUE_CHARACTERS, bounded
from riskwake.formats.otlp.span import Span

_CONVERSATION = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_THREAD = ("thread_id", "session_id", "conversation_id", "sessionId", "langfuse_session_id")
# What tracers and frameworks write for themselves, and what describes the machine.
_THEIRS = re.compile(
    r"""(gen_ai|llm|ai|mlflow|langfuse|langsmith|traceloop|openinference|logfire|riskwake|otel
        |telemetry|process|host|os|code|thread|http|url|net|network|server|client|error|exception
        |messaging|graph|tool|agent|span|internal|event|session|operation|resource|crewai)\.
      | (ls|lc|langgraph|langsmith|langchain|langfuse|checkpoint|crew|is_langchain
        |sender|recipient)_ | _
      | (service\.(name|instance\.id)|metadata|model|model_name|stream|stop|options|scope|color
        |thread_id|attributes|resourceAttributes|batch_size)$""",
    re.VERBOSE | re.IGNORECASE,
)
_TEXT_OR_SECRET = re.compile(
    "input|output|prompt|message|result|content|text|query|question|answer|response|task"
    "|instruction|description|token|secret|key|passw|auth|cookie|credential|usage",
    re.IGNORECASE,
)
_STEP_TAGS = re.compile(r"(seq|graph|map):|langsmith:")


def conversation_of(span: Span, given: Mapping[str, Any]) -> str | None:
    named = first(span.attributes, *_CONVERSATION)
    return values.name((named and values.payload(named)) or (given and first(given, *_THREAD)))


def metadata_of(span: Span, given: Mapping[str, Any], *, root: bool) -> dict[str, str]:
    """The app's own labels. Only of a root span are any and all attributes taken for such."""
    if not (root or given or span.resource):
        return {}
    attributes = span.attributes if root else {"user.id": span.attributes.get("user.id")}
    found = {
        key: value
        for source in (span.resource, given, attributes)
        for key, value in source.items()
        if _is_label(key) and key != "tags" and _is_short(value)
    }
    tags = given.get("tags") or span.attributes.get("tag.tags")
    listed = tags.split(", ") if isinstance(tags, str) else values.items(tags)
    own = [tag for tag in listed if isinstance(tag, str) and not _STEP_TAGS.match(tag)]
    found.pop("tag.tags", None)
    return bounded(found | {"tags": ", ".join(own)}) if found or own else {}


@lru_cache(1024)
def _is_label(key: str) -> bool:
    return not _THEIRS.match(key) and not _TEXT_OR_SECRET.search(key)


def _is_short(value: Any) -> bool:
    """JSON is no label. Nor is a longer text, which if cut could hide a secret from `redact`."""
    return isinstance(value, int | float) or (
        isinstance(value, str) and len(value) <= MAX_VALUE_CHARACTERS and value[:1] not in "[{"
    )
