"""From a foreign span, in whichever dialect, to its Observation."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from riskwake.formats.dialects import (
    autogen,
    calls,
    context,
    crewai,
    genai,
    langfuse,
    langsmith,
    mlflow,
    openinference,
    openllmetry,
    values,
    vercel,
)
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.dialects.values import first
from riskwake.formats.otlp.span import EXTERNAL_ID, LOG_RECORD, SCOPE, Span, valid_ids
from riskwake.formats.spans import APP
from riskwake.model.base import encodable

# The first dialect that has one of its attributes in a span reads it.
_DIALECTS: tuple[tuple[tuple[str, ...], Callable[[Span], dict[str, Any]]], ...] = (
    ((LOG_RECORD,), genai.read_log),
    ((langfuse.INPUT, langfuse.OUTPUT), langfuse.read),
    (crewai.KEYS, crewai.read),
    ((openinference.KIND,), openinference.read),
    (openllmetry.KEYS, openllmetry.read),
    (vercel.KEYS, vercel.read),
    ((mlflow.KIND,), mlflow.read),
    ((langsmith.KIND,), langsmith.read),
    ((genai.OPERATION, "gen_ai.tool.name"), genai.read),
    ((langfuse.KIND,), langfuse.read),
)
_READERS = [(key, read) for keys, read in _DIALECTS for key in keys]
_MAX_ERROR_CHARACTERS = 2000
# LangGraph raises these to pause and to hand over, and some tracers report them as errors.
_CONTROL_FLOW = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")
# LangChain's callbacks give an error as its `repr`, and then the traceback.
_REPR = re.compile(r"""([A-Z]\w+)\(['"]?(.*?)['"]?\)\s*(Traceback \(most recent.*)?""", re.DOTALL)
_EMBEDDING = re.compile(r"embed(ding)?s?(?![a-z])", re.IGNORECASE)
_OUTPUT_KEY = re.compile(
    r"(^|[._])(outputs?|completions?|response|result|choices|events|tool_?calls?)"
    r"([._](\d+|value|text|data|body|content|messages?))*$",
    re.IGNORECASE,
)
_MESSAGES = re.compile(r"""["'](role|tool_calls|choices)["']\s*:""")


def observe(span: Span) -> Observation:
    parent_id = span.parent_id if span.parent_id.strip("0") else ""
    fields = _read(span)
    if (role := fields.get("role")) in ("model", "tool"):
        fields["tracer"] = calls.fingerprint(encodable(f"{span.resource.get(SCOPE)} {span.name}"))
    if role == "model" and _embeds(f"{span.name} {fields['message'].model}"):
        role, fields = "wrapper", {"role": "wrapper"}
    given = fields.pop("metadata", {})
    if not parent_id or role == "model":
        fields["metadata"] = context.metadata_of(span, given, root=not parent_id)
    if not fields.get("unread") and not span.error:
        fields["unread"] = _unread(span, fields)
    if span.links:
        fields["links"] = tuple(trace + key for trace, key in span.links if valid_ids(trace, key))
    return Observation(
        trace_id=span.trace_id,
        id=span.id,
        parent_id=parent_id,
        started_ns=span.started_ns,
        ended_ns=max(span.started_ns, span.ended_ns),
        app=_app(span),
        conversation_id=context.conversation_of(span, given),
        external_id=values.name(span.attributes.get(EXTERNAL_ID)),
        **_error(span) | fields,
    )


def _read(span: Span) -> dict[str, Any]:
    if crewai.is_task(span) and langfuse.OUTPUT not in span.attributes:
        return crewai.read(span)
    if span.name.startswith("execute_tool (merged"):  # Google's ADK repeats parallel results in one
        return {"role": "wrapper"}
    if autogen.is_runtime(span):
        return autogen.read(span)
    return (_dialect(span) or genai.read)(span)


def _dialect(span: Span) -> Callable[[Span], dict[str, Any]] | None:
    attributes = span.attributes
    for key, read in _READERS:
        if key in attributes:
            return read
    return None


def _embeds(name: str) -> bool:
    return "embed" in name.lower() and bool(_EMBEDDING.search(name))


def _unread(span: Span, fields: dict[str, Any]) -> tuple[str, ...]:
    """Where a call that seems to say nothing has an output, or an unknown span has messages."""
    found = span.attributes.items()
    if fields.get("role") in ("model", "tool"):
        if fields["message"].content is None and not fields["message"].tool_calls:
            keys = (key for key, value in found if _is_output(key) and _says_something(value))
            return tuple({f"`{_unnumbered(key)}` holds an output": None for key in keys})
    elif "role" not in fields and _dialect(span) is None:
        for key in (key for key, value in found if _holds_messages(key, value)):
            return (f"`{_unnumbered(key)}` holds messages, in an unknown dialect",)
    return ()


def _says_something(value: Any) -> bool:
    held = values.payload(value)
    if isinstance(held, dict):
        return any(held.values())
    return bool(held) and isinstance(held, str | list) and values.text(held) is not None


def _holds_messages(key: str, value: Any) -> bool:
    if key.endswith(".role"):
        return ".0." in key
    return isinstance(value, str) and bool(_MESSAGES.search(value, 0, 200))


@lru_cache(1024)
def _is_output(key: str) -> bool:
    return bool(_OUTPUT_KEY.search(key))


def _unnumbered(key: str) -> str:
    return encodable(re.sub(r"\.\d+(?=\.|$)", ".N", key)[:100])


def _app(span: Span) -> str:
    named = span.attributes.get(APP) or first(span.resource, APP, "service.name")
    app = values.name(named) or "default"
    return "default" if app.startswith("unknown_service") else app


def _error(span: Span) -> dict[str, Any]:
    kind = span.attributes.get("error.type")
    if span.error is None and kind is None:
        return {}
    raised = next((event for name, event in reversed(span.events) if name == "exception"), {})
    error = values.name(kind or raised.get("exception.type")) or "error"
    message = (values.text(raised.get("exception.message") or span.error) or "")[:100_000]
    if error in ("error", "Exception") and (written := _REPR.fullmatch(message)):
        error, message = written[1], written[2]
    if error.rpartition(".")[2] in _CONTROL_FLOW:
        return {}
    return {"error": error, "error_message": message[:_MAX_ERROR_CHARACTERS] or None}
